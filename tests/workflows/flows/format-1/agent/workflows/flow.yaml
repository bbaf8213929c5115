steps:
  - {name: draft, prompt: "draft {input}"}
  - {name: files, run: echo listed}
  - {name: last, prompt: "spend wait:key {draft} {files}"}
