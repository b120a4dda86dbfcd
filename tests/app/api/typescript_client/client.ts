// Usage: node client.ts URL KEY < ann.wav. Prints the results as JSON.
import createClient from "openapi-fetch";
import type { components, paths } from "./schema.d.ts";

declare const process: { argv: string[]; stdin: AsyncIterable<Uint8Array<ArrayBuffer>> };

type ErrorCode = components["schemas"]["ErrorCode"];
type IdentifyBody = NonNullable<paths["/v1/identify"]["post"]["requestBody"]>["content"];

const [baseUrl, key] = process.argv.slice(2);
const client = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${key}` } });
const blob = new Blob(await Array.fromAsync(process.stdin), { type: "audio/wav" });
const bytes: IdentifyBody["application/octet-stream"] = await blob.bytes();
const binary = { bodySerializer: (body: unknown) => body, headers: { "Content-Type": "application/octet-stream" } };

const verification = await client.POST("/v1/speakers/{speaker_id}/verify", {
  params: { path: { speaker_id: "ann" } },
  body: blob,
  ...binary,
});
const identification = await client.POST("/v1/identify", { body: bytes, ...binary });
const comparison = await client.POST("/v1/compare", {
  body: { a: blob, b: blob },
  bodySerializer: (files) => {
    const form = new FormData();
    Object.entries(files).forEach(([field, file]) => form.append(field, file as Blob));
    return form;
  },
});
const failure = await client.POST("/v1/identify", { body: new Uint8Array(), ...binary });

const errorCode: ErrorCode | undefined = failure.error?.code;
// @ts-expect-error The codes are an enum, so a misspelled code does not compile.
const misspelledCode: ErrorCode = "empty_audoi";

console.log(
  JSON.stringify({
    decisions: [verification.data?.decision, comparison.data?.decision],
    speakerId: identification.data?.candidates[0]?.speaker_id,
    errorCode,
  }),
);
