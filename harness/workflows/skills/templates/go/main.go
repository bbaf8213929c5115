package main

const summarySchema = `{"type": "object", "properties": {"summary": {"type": "string"}}, "required": ["summary"]}`

// It is run from the top for every step. Reach files, the clock and the network only through ctx.
func program(ctx *Context) any {
	listing := ctx.RunCommand("list", "ls", 0)
	ctx.Require(listing.ExitCode == 0, "the folder can be listed", listing)
	var answer struct{ Summary string }
	ctx.AgentTask("describe", "Describe these files in one sentence.", listing.Stdout, summarySchema, &answer)
	if ctx.AskUser("approve", "Is this right? "+answer.Summary, "yes", "no") == "no" {
		ctx.Refused("the summary was not approved")
	}
	return map[string]any{"summary": answer.Summary, "input": ctx.Input}
}

func main() { DefineSkill(program) }
