from harness import SkillContext, define_skill

SUMMARY = {"type": "object", "properties": {"summary": {"type": "string"}}, "required": ["summary"]}


# It is run from the top for every step. Reach files, the clock and the network only through `ctx`.
def program(ctx: SkillContext) -> object:
    listing = ctx.run_command("list", "ls")
    ctx.require(listing.exit_code == 0, "the folder can be listed", listing)
    answer = ctx.agent_task("describe", "Describe these files in one sentence.", listing.stdout, SUMMARY)
    if ctx.ask_user("approve", f"Is this right? {answer['summary']}", ["yes", "no"]) == "no":
        ctx.refused("the summary was not approved")
    return {"summary": answer["summary"], "input": ctx.input}


if __name__ == "__main__":
    define_skill(program)
