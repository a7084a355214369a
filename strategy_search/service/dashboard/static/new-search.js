// Submitting the form only estimates. A button of its own then starts exactly what was estimated.
import { askAgain, Chooser, counted, dollars, fill, filledFields, linesOf, submitting } from "./forms.js";
import { post } from "./requests.js";

const HEADROOM = 1.3;
const form = document.getElementById("new-search");
const { task, items, budget_usd: budget, start: startButton } = form.elements;
const panel = form.querySelector(".estimate");
const chooser = new Chooser(items);
const uploads = new WeakMap();
let estimated = null;
let edits = 0;

function reset() {
  edits += 1;
  estimated = null;
  panel.hidden = true;
  form.querySelector(".own-items").hidden = Boolean(task.value);
  for (const hint of form.querySelectorAll("select + small")) {
    hint.textContent = hint.previousElementSibling.selectedOptions[0].dataset.hint;
  }
}

async function uploaded(say) {
  const [file] = await chooser.sendable();
  if (!file) throw new Error("Choose the file of your items.");
  if (!uploads.has(file)) {
    const onProgress = (share) => say(share < 1 ? `Uploading ${file.name}: ${Math.floor(share * 100)}%` : `Unpacking ${file.name}…`);
    onProgress(0);
    uploads.set(file, await post(`/api/uploads?${new URLSearchParams({ name: file.name })}`, file, { onProgress }));
  }
  return uploads.get(file);
}

/** The service keeps an upload for an hour. After that it is sent again, and gets the same id. */
async function send(url, fields, say, doing, headers) {
  const attempt = async () => {
    const upload = fields.task ? {} : await uploaded(say);
    say(doing);
    return post(url, { ...fields, ...upload }, { headers });
  };
  return attempt().catch((problem) => {
    if (problem.reason !== "upload_gone") throw problem;
    uploads.delete(chooser.files[0]);
    return attempt();
  });
}

async function estimate(say) {
  reset();
  const editsBefore = edits;
  const { hints = "", question, skip_bad_rows, ...fields } = filledFields(form);
  Object.assign(fields, { hints: linesOf(hints) }, fields.task ? {} : { question, skip_bad_rows });
  const ask = () => send("/api/estimates", fields, say, "Reading the items and pricing the plan…");
  let plan = await ask();
  if (plan.is_paid && !fields.budget_usd && edits === editsBefore) {
    fields.budget_usd = budget.value = Math.ceil(plan.estimated_usd * HEADROOM);
    plan = await ask();
  }
  if (edits !== editsBefore) return;
  if (plan.obstacle) throw new Error(plan.obstacle);
  fill(panel, {
    cost: plan.is_paid ? `About ${dollars(plan.estimated_usd)}` : "Free",
    items: `${plan.task}: ${counted(plan.items, "item")}, scored by ${plan.metric}.`,
    plan: `${counted(plan.rounds, "round")} of ${counted(plan.candidates, "candidate")}, in up to ${counted(plan.search_episodes, "episode")}.`,
    reach: `A test on up to ${counted(plan.test, "held-out item")} ${
      plan.smallest_gain < 1
        ? `can show a gain of about ${counted(Math.round(plan.smallest_gain * 100), "point")}`
        : "is too small to show any gain"
    }.`,
    batch: plan.batch && plan.direct_usd ? `It goes by batch, so it may take days. Direct calls would cost about ${dollars(plan.direct_usd)}.` : "",
    notes: plan.notes.join("\n"),
  });
  const box = askAgain(form, plan.is_paid ? plan.budget_usd : 0, plan.estimated_usd);
  startButton.disabled = !box.disabled;
  startButton.textContent = plan.is_paid ? `Start, spending at most ${dollars(plan.budget_usd)}` : "Start the search";
  panel.hidden = false;
  panel.scrollIntoView({ block: "nearest" });
  estimated = { fields, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
}

async function start(say) {
  const { run } = await send("/api/runs", estimated.fields, say, "Starting…", { "Idempotency-Key": estimated.key });
  startButton.disabled = true;
  location.assign(`/runs/${run}`);
}

form.addEventListener("input", ({ target }) => {
  if (target.closest(".ask-again")) startButton.disabled = !target.checked;
  else reset();
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  submitting(form, estimate);
});
startButton.addEventListener("click", ({ detail: clicks }) => {
  // The second half of a double click was meant for whatever stood here before.
  if (estimated && clicks < 2) submitting(form, start);
});
addEventListener("pageshow", reset);
reset();
