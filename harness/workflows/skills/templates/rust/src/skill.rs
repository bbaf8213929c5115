//! The program's side of the yield.v1 protocol. Stdout belongs to it, so log with `eprintln!`.
#![allow(dead_code)] // A program need not use all of it.

use serde_json::{json, Value};
use sha2::{Digest, Sha256};

pub struct Context {
    /// The JSON that `--input` gave, or null.
    pub input: Value,
    journal: Value,
    replayed: usize,
    requirements: Vec<Value>,
}

/// Run `program` as far as the journal reaches. What it returns is the run's result.
pub fn define_skill(program: fn(&mut Context) -> Value) -> ! {
    let (input, journal) = (read("HARNESS_SKILL_INPUT"), read("YIELD_JOURNAL"));
    let mut ctx = Context { input, journal, replayed: 0, requirements: Vec::new() };
    let result = program(&mut ctx);
    ctx.stop("terminal", "terminal", json!({"status": "completed", "result": result}))
}

impl Context {
    /// Have harness run a shell command in the skill's folder. A timeout of 0 is the default one.
    /// The report has `exit_code`, `stdout`, `stderr`, `timed_out` and `truncated`.
    pub fn run_command(&mut self, id: &str, command: &str, timeout_seconds: u32) -> Value {
        let payload = json!({"command": command, "timeout_seconds": timeout_seconds});
        self.operation(json!({"id": id, "kind": "run_command", "payload": payload}))
    }

    /// Have the agent do something. Its answer is JSON that fits `schema`.
    pub fn agent_task(&mut self, id: &str, instruction: &str, context: &Value, schema: &Value) -> Value {
        let payload = json!({"instruction": instruction, "context": context});
        self.operation(json!({"id": id, "kind": "agent_task", "payload": payload, "output_schema": schema}))
    }

    /// Have a person answer, with one of the options if there are any.
    pub fn ask_user(&mut self, id: &str, question: &str, options: &[&str]) -> String {
        let options: Vec<Value> = options.iter().map(|value| json!({"value": value})).collect();
        let payload = json!({"question": question, "options": options});
        let answer = self.operation(json!({"id": id, "kind": "ask_user", "payload": payload}));
        answer["value"].as_str().expect("an answer is text").to_owned()
    }

    /// Go on only if `ok`. The claim is kept in the journal, with a digest of its evidence.
    pub fn require(&mut self, ok: bool, claim: &str, evidence: &Value) {
        self.requirements.push(json!({"claim": claim, "passed": ok, "evidence_digest": digest(evidence)}));
        if !ok {
            self.stop("terminal", "terminal", json!({"status": "requirement_failed", "reason": claim}));
        }
    }

    pub fn blocked(&self, reason: &str) -> ! {
        self.stop("terminal", "terminal", json!({"status": "blocked", "reason": reason}))
    }

    pub fn refused(&self, reason: &str) -> ! {
        self.stop("terminal", "terminal", json!({"status": "refused", "reason": reason}))
    }

    fn operation(&mut self, request: Value) -> Value {
        let (journal, sequence) = (&self.journal, self.replayed + 1);
        let entry = &journal["entries"][self.replayed];
        if entry.is_null() {
            let envelope = json!({
                "protocol": "yield.v1", "run_id": journal["run_id"], "skill": journal["skill"],
                "sequence": sequence, "request": request,
            });
            self.stop("request", "envelope", envelope);
        }
        if entry["request"] != request {
            let (expected, got) = (digest(&entry["request"]), digest(&request));
            let detail = format!("the program asks for {}, which differs from what the journal holds", request["id"]);
            let body = json!({"sequence": sequence, "expected_digest": expected, "got_digest": got, "detail": detail});
            self.stop("diverged", "divergence", body);
        }
        self.replayed += 1;
        entry["response"]["result"].clone()
    }

    fn stop(&self, kind: &str, member: &str, body: Value) -> ! {
        println!("{}", json!({"type": kind, member: body, "requirements": self.requirements}));
        std::process::exit(0)
    }
}

fn read(variable: &str) -> Value {
    let path = std::env::var(variable).expect("This program is a skill. Start it with `harness skill run FOLDER`");
    serde_json::from_slice(&std::fs::read(path).expect("harness wrote the file")).expect("the file is JSON")
}

fn digest(value: &Value) -> String {
    format!("sha256:{:x}", Sha256::digest(value.to_string()))
}
