import { defineSkill } from "./skill.ts";

const SUMMARY = { type: "object", properties: { summary: { type: "string" } }, required: ["summary"] };

// It is run from the top for every step. Reach files, the clock and the network only through `ctx`.
defineSkill((ctx) => {
  const listing = ctx.runCommand("list", "ls");
  ctx.require(listing.exit_code === 0, "the folder can be listed", listing);
  const { summary } = ctx.agentTask<{ summary: string }>(
    "describe",
    "Describe these files in one sentence.",
    listing.stdout,
    SUMMARY,
  );
  if (ctx.askUser("approve", `Is this right? ${summary}`, ["yes", "no"]) === "no") {
    ctx.refused("the summary was not approved");
  }
  return { summary, input: ctx.input };
});
