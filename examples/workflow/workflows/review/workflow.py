async def main(ctx):
    files = await ctx.run_command("ls")
    ctx.require(files.stdout.strip(), "there is something to review")

    reviews = await ctx.pipeline(
        ctx.args["topics"],
        lambda topic: ctx.agent("reviewer", f"Review the {topic} of these files:\n{files.stdout}"),
        phase="review",
    )

    return await ctx.agent("main", f"Put these findings in order of risk:\n{ctx.summarize(reviews)}")
