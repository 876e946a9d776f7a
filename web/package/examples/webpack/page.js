import { connect } from "veilray";

const [input, output] = [document.querySelector("input"), document.querySelector("output")];
input?.addEventListener("change", async () => {
  const file = input.files?.[0];
  if (!file || !output) return;
  const client = await connect("https://evaluator.example");
  const result = await client.classify(file, { model: "pneumonia", age: 3 });
  output.textContent = JSON.stringify(result);
});
