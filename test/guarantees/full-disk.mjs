// Fills the small disk that its archive is on, and prints what becomes of a session that waits for the archiver.
import { writeFile } from 'node:fs/promises';
import { connect } from 'agent-baton';
import { workOnce } from 'agent-baton/workers';

const settings = JSON.parse(process.argv[2]);
const baton = await connect(settings);
const ofKilobytes = (size) => ({ type: 'note', text: 'x'.repeat(1024 * size) });

const old = await baton.create({ id: 'old' });
await old.append(ofKilobytes(400));
await workOnce(baton);
await writeFile(`${settings.archive}/ballast`, Buffer.alloc(2 * 1024 * 1024)).catch(({ code }) => {
  if (code !== 'ENOSPC') throw new Error(code);
});
const waiting = await baton.create({ id: 'waiting' });
await waiting.append(ofKilobytes(100));

async function afterWork() {
  const { failures } = await workOnce(baton);
  let read = 0;
  for await (const _ of waiting.read()) read++;
  return { failures, read, archivedSeq: (await waiting.info()).archivedSeq };
}

const full = await afterWork();
await old.delete();
console.log(JSON.stringify({ full, afterDelete: await afterWork(), verified: await baton.verify() }));
await baton.close();
