// Submit a single-file EKG, such as DICOM, as a job: node client.mjs PROTO_FOLDER EKG_FILE
// The address and credentials come from EKGMORPH_SERVER, EKGMORPH_TOKEN and EKGMORPH_CA.
import { readFileSync } from "node:fs";
import { dirname, extname } from "node:path";
import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import { getProtoPath } from "google-proto-files";

const [protoFolder, path] = process.argv.slice(2);
const includeDirs = [protoFolder, dirname(getProtoPath())];
const protos = loadSync("ekgmorph/v1/service.proto", { includeDirs, enums: String });
const { MorphService } = grpc.loadPackageDefinition(protos).ekgmorph.v1;

const { EKGMORPH_SERVER, EKGMORPH_TOKEN, EKGMORPH_CA } = process.env;
const service = new MorphService(EKGMORPH_SERVER, grpc.credentials.createSsl(readFileSync(EKGMORPH_CA)));
const headers = new grpc.Metadata();
headers.set("authorization", `Bearer ${EKGMORPH_TOKEN}`);

const { name } = await new Promise((resolve, reject) => {
  const upload = service.submitJob(headers, (error, job) => (error ? reject(error) : resolve(job)));
  const file = { name: `ekg${extname(path)}`, content: readFileSync(path) };
  upload.write({ start: { options: { outcomes: ["age"], by: 10 }, requestId: crypto.randomUUID() } });
  upload.write({ inputs: { recordings: [{ file }] } });
  upload.end({ finish: {} });
});

for await (const { status, scores, frames } of service.streamTrajectories({ name }, headers)) {
  const age = scores.data.readDoubleLE(scores.data.length - 8);
  console.log(`${status[0]}: age ${age.toFixed(1)}, in frames of shape ${frames.shape}`);
}
service.close();
