// The other process of the latency benchmarks. Times are from the monotonic clock, which processes share.
import { connect } from 'agent-baton';
import { Redis } from 'ioredis';

const settings = JSON.parse(process.argv[2]);
const baton = await connect({ ...settings, host: 'peer' });
const delays = [];
const arrived = (event) => delays.push(Number(process.hrtime.bigint() - BigInt(event.sentAt)) / 1e6);

async function followStream() {
  const redis = new Redis(settings.redis);
  for (let last = '0'; ; ) {
    const [[, entries]] = await redis.xread('BLOCK', 0, 'STREAMS', 'bare', last);
    for (const [id, [, event]] of entries) {
      arrived(JSON.parse(event));
      last = id;
    }
  }
}

async function followSession() {
  for await (const { event } of baton.session('followed').read({ follow: true })) if (event.sentAt) arrived(event);
}

followStream();
followSession();
baton.serve({ pool: 'peer' }, () => {});
process.on('message', () => process.send({ type: 'delays', delays: delays.splice(0) }));
process.send('ready');
