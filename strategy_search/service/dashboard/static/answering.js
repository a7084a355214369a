// Asks a run's recipe about the reader's own pictures.
import { Chooser, dollars, fill, linesOf, pictureFrom, submitting } from "./forms.js";
import { post } from "./requests.js";

const form = document.getElementById("question");
const chooser = new Chooser(form.elements.pictures);
const panel = document.getElementById("answer");

function shown(step, turn, pictures) {
  const row = fill(document.getElementById("step").content.cloneNode(true), { ...step, title: step.opening ? "Opening" : `Turn ${turn}` });
  row.querySelector(".pictures").append(...step.images.map((path) => pictureFrom(pictures[path], "Resulting picture")));
  return row;
}

async function ask(say) {
  const body = new FormData(form);
  const files = await chooser.sendable();
  if (!files.length) throw new Error("Choose a picture.");
  for (const name of ["pictures", "choices"]) body.delete(name);
  for (const file of files) body.append("pictures", file);
  const choices = linesOf(form.elements.choices.value);
  for (const choice of choices) body.append("choices", choice);
  panel.hidden = true;
  say("Uploading…");
  const answer = await post("/api/answers", body, { onProgress: (share) => share === 1 && say("The model is answering…") });
  const steps = panel.querySelector("ol");
  steps.replaceChildren();
  fill(panel, {
    answer: choices[answer.choice?.charCodeAt(0) - "A".charCodeAt(0)] ?? answer.answer ?? "No answer",
    cost: answer.cost_usd ? `${dollars(answer.spent_usd)} spent` : "",
    problem: [answer.problem, ...answer.warnings].join("\n").trim(),
  });
  steps.append(...answer.steps.map((step, place) => shown(step, place + 1 - answer.steps[0].opening, answer.pictures)));
  panel.hidden = false;
  panel.scrollIntoView({ block: "nearest" });
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  submitting(form, ask);
});
