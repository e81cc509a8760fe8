// Reads a whole session, and says how much memory that took at most.
import { connect } from 'agent-baton';
import { peakMegabytes } from './peak.mjs';

const baton = await connect(JSON.parse(process.argv[2]));
let records = 0;
for await (const _ of baton.session(process.argv[3]).read()) records++;
process.send({ type: 'read', records, megabytes: peakMegabytes() });
await baton.close();
