import { StrictMode, useState } from "react";
import { createRoot } from "react-dom/client";
import { type Result, connect } from "veilray";

const connecting = connect("https://evaluator.example");

function App() {
  const [result, setResult] = useState<Result>();
  async function classify(file: File | undefined) {
    const client = await connecting;
    setResult(file && (await client.classify(file, { age: 3 })));
  }
  return (
    <label>
      X-ray <input type="file" onChange={(event) => classify(event.target.files?.[0])} />
      <output>{JSON.stringify(result)}</output>
    </label>
  );
}

createRoot(document.getElementById("root")!).render(
  <StrictMode>
    <App />
  </StrictMode>,
);
