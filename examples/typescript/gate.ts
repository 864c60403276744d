// Gate a model on the bundled sample. `.ci/typescript-client` generates ./schema and checks this.
import createClient from "openapi-fetch";
import type { components, paths } from "./schema";

type Schemas = components["schemas"];

function checked<T>(answer: { data?: T; error?: Schemas["Problem"] }): T {
  if (answer.data === undefined) throw new Error(answer.error?.detail);
  return answer.data;
}

export async function gate(baseUrl: string): Promise<Schemas["BreakdownResult"]["verdict"]> {
  const api = createClient<paths>({ baseUrl });
  const dataset = checked(
    await api.POST("/v1/datasets/samples/{name}", { params: { path: { name: "wdbc" } } }),
  );
  let job = checked(
    await api.POST("/v1/jobs", {
      body: {
        kind: "breakdown",
        dataset_id: dataset.id,
        model: { loss: "logistic", regularization: 0.1 },
        contamination: { type: "label_flip" },
        tolerate_fraction: 0.02,
      },
    }),
  );
  while (!job.done) {
    const params = { path: { job_id: job.id }, query: { wait: 60 } };
    job = checked(await api.GET("/v1/jobs/{job_id}", { params }));
  }
  if (job.result?.kind !== "breakdown") throw new Error(job.error?.detail ?? job.status);
  // With no criterion, the bracket is of the turn alone, and the verdict also weighs the harm.
  const safeRows: number = job.result.rows_lower - 1;
  console.log(`${safeRows} flipped labels cannot turn it by 90°. ${job.result.verdict_reason}`);
  return job.result.verdict;
}

// @ts-expect-error: the generated types refuse a loss that the service does not have.
export const misspelt: Schemas["Model"] = { loss: "logistc" };
