// Streams 200 MB into an attachment and out again, and prints this process's peak memory in MB.
import { connect } from 'agent-baton';
import { peakMegabytes } from './peak.mjs';

const CHUNK_BYTES = 64_000;
const TOTAL_BYTES = 200_000_000;

async function* content() {
  for (let sent = 0; sent < TOTAL_BYTES; sent += CHUNK_BYTES) yield Buffer.alloc(CHUNK_BYTES, String(sent));
}

const baton = await connect(JSON.parse(process.argv[2]));
const session = await baton.create();
let received = 0;
for await (const chunk of session.readAttachment(await session.attach(content()))) received += chunk.length;
if (received !== TOTAL_BYTES) throw new Error(`${received} bytes came back`);
await session.delete();
await baton.close();
console.log(peakMegabytes());
