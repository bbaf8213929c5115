// The program's side of the yield.v1 protocol. Stdout belongs to it, so log to stderr.

package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log"
	"os"
)

type object = map[string]any

type CommandReport struct {
	ExitCode  int    `json:"exit_code"`
	Stdout    string `json:"stdout"`
	Stderr    string `json:"stderr"`
	TimedOut  bool   `json:"timed_out"`
	Truncated bool   `json:"truncated"`
}

type Context struct {
	// Input is the JSON that --input gave, or null.
	Input   json.RawMessage
	journal struct {
		RunID   string `json:"run_id"`
		Skill   json.RawMessage
		Entries []struct {
			Request  json.RawMessage
			Response struct{ Result json.RawMessage }
		}
	}
	replayed     int
	requirements []object
}

// DefineSkill runs program as far as the journal reaches. What it returns is the run's result.
func DefineSkill(program func(*Context) any) {
	ctx := &Context{Input: read("HARNESS_SKILL_INPUT"), requirements: []object{}}
	must(json.Unmarshal(read("YIELD_JOURNAL"), &ctx.journal))
	ctx.stop("terminal", "terminal", object{"status": "completed", "result": program(ctx)})
}

// RunCommand has harness run a shell command in the skill's folder. A timeout of 0 is the default one.
func (ctx *Context) RunCommand(id, command string, timeoutSeconds int) (report CommandReport) {
	payload := object{"command": command, "timeout_seconds": timeoutSeconds}
	ctx.operation(object{"id": id, "kind": "run_command", "payload": payload}, &report)
	return report
}

// AgentTask has the agent do something, and decodes its answer, which fits the JSON Schema, into answer.
func (ctx *Context) AgentTask(id, instruction string, context any, schema string, answer any) {
	request := object{"id": id, "kind": "agent_task", "payload": object{"instruction": instruction, "context": context}}
	if schema != "" {
		request["output_schema"] = json.RawMessage(schema)
	}
	ctx.operation(request, answer)
}

// AskUser has a person answer, with one of the options if there are any.
func (ctx *Context) AskUser(id, question string, options ...string) string {
	choices := []object{}
	for _, value := range options {
		choices = append(choices, object{"value": value})
	}
	var answer struct{ Value string }
	payload := object{"question": question, "options": choices}
	ctx.operation(object{"id": id, "kind": "ask_user", "payload": payload}, &answer)
	return answer.Value
}

// Require goes on only if ok. The claim is kept in the journal, with a digest of its evidence.
func (ctx *Context) Require(ok bool, claim string, evidence any) {
	ctx.requirements = append(ctx.requirements, object{"claim": claim, "passed": ok, "evidence_digest": digest(evidence)})
	if !ok {
		ctx.stop("terminal", "terminal", object{"status": "requirement_failed", "reason": claim})
	}
}

func (ctx *Context) Blocked(reason string) {
	ctx.stop("terminal", "terminal", object{"status": "blocked", "reason": reason})
}

func (ctx *Context) Refused(reason string) {
	ctx.stop("terminal", "terminal", object{"status": "refused", "reason": reason})
}

func (ctx *Context) operation(request object, result any) {
	journal, sequence := ctx.journal, ctx.replayed+1
	if sequence > len(journal.Entries) {
		ctx.stop("request", "envelope", object{
			"protocol": "yield.v1", "run_id": journal.RunID, "skill": journal.Skill, "sequence": sequence, "request": request,
		})
	}
	entry := journal.Entries[ctx.replayed]
	if expected, got := digest(entry.Request), digest(request); expected != got {
		detail := fmt.Sprintf("the program asks for '%s', which differs from what the journal holds", request["id"])
		ctx.stop("diverged", "divergence", object{
			"sequence": sequence, "expected_digest": expected, "got_digest": got, "detail": detail,
		})
	}
	ctx.replayed++
	must(json.Unmarshal(entry.Response.Result, result))
}

func (ctx *Context) stop(kind, member string, body object) {
	must(json.NewEncoder(os.Stdout).Encode(object{"type": kind, member: body, "requirements": ctx.requirements}))
	os.Exit(0)
}

func read(variable string) []byte {
	data, err := os.ReadFile(os.Getenv(variable))
	if err != nil {
		log.Fatal("This program is a skill. Start it with `harness skill run FOLDER`.")
	}
	return data
}

func digest(value any) string {
	data, err := json.Marshal(value)
	must(err)
	return fmt.Sprintf("sha256:%x", sha256.Sum256(data))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
