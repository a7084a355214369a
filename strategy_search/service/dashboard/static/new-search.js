// The form's one button first shows the estimate, then starts exactly what was estimated.
import { filledFields, post, submitting } from "./requests.js";

const form = document.getElementById("new-search");
const { task, items, budget_usd: budget } = form.elements;
const button = form.querySelector("button");
const panel = form.querySelector(".estimate");
const dollars = (amount) => amount.toLocaleString("en-US", { style: "currency", currency: "USD" });
const HEADROOM = 1.3;
let estimated = null;
let edits = 0;

function reset() {
  edits += 1;
  estimated = null;
  panel.hidden = true;
  button.textContent = "Show the estimate";
  items.required = !task.value;
  items.parentElement.hidden = !items.required;
  for (const hint of form.querySelectorAll("select + small")) {
    hint.textContent = hint.previousElementSibling.selectedOptions[0].dataset.hint;
  }
}

async function estimate() {
  const editsBefore = edits;
  const submission = filledFields(form);
  if (!task.value) {
    const [file] = items.files;
    Object.assign(submission, await post(`/api/uploads?${new URLSearchParams({ name: file.name })}`, file));
  }
  let plan = await post("/api/estimates", submission);
  if (plan.is_paid && !submission.budget_usd && edits === editsBefore) {
    submission.budget_usd = budget.value = Math.ceil(plan.estimated_usd * HEADROOM);
    plan = await post("/api/estimates", submission);
  }
  if (edits !== editsBefore) return;
  const texts = {
    cost: plan.is_paid ? `About ${dollars(plan.estimated_usd)}` : "Free",
    plan: `${plan.rounds} rounds of ${plan.candidates} candidates, in up to ${plan.search_episodes} episodes.`,
    reach: `A test on ${plan.test} held-out items can show a gain of about ${Math.round(plan.smallest_gain * 100)} points.`,
    notes: plan.notes.join("\n"),
  };
  for (const field of panel.children) field.textContent = texts[field.dataset.field];
  panel.hidden = false;
  button.textContent = plan.is_paid ? `Start, spending at most ${dollars(plan.budget_usd)}` : "Start the search";
  estimated = { submission, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
}

async function start() {
  const { run } = await post("/api/runs", estimated.submission, { "Idempotency-Key": estimated.key });
  location.assign(`/runs/${run}`);
}

form.addEventListener("input", reset);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  submitting(form, estimated ? start : estimate);
});
addEventListener("pageshow", reset);
reset();
