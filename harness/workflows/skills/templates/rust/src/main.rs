mod skill;

use serde_json::{json, Value};
use skill::{define_skill, Context};

// It is run from the top for every step. Reach files, the clock and the network only through `ctx`.
fn program(ctx: &mut Context) -> Value {
    let listing = ctx.run_command("list", "ls", 0);
    ctx.require(listing["exit_code"] == 0, "the folder can be listed", &listing);
    let schema = json!({"type": "object", "properties": {"summary": {"type": "string"}}, "required": ["summary"]});
    let answer = ctx.agent_task("describe", "Describe these files in one sentence.", &listing["stdout"], &schema);
    let summary = answer["summary"].as_str().unwrap_or_default();
    if ctx.ask_user("approve", &format!("Is this right? {summary}"), &["yes", "no"]) == "no" {
        ctx.refused("the summary was not approved");
    }
    json!({"summary": summary, "input": ctx.input})
}

fn main() {
    define_skill(program)
}
