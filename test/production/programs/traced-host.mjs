// Serves the pool that it is given, hands each session on to the next if there is one, and sends its spans to the test.
import { NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { connect } from 'agent-baton';
import { settings } from './settings.mjs';

const [pool, nextPool] = process.argv.slice(2);
const exporter = {
  export(spans, done) {
    for (const span of spans) {
      const { name, attributes, parentSpanContext } = span;
      process.send({ type: name, ...span.spanContext(), parent: parentSpanContext?.spanId, attributes });
    }
    done({ code: 0 });
  },
  shutdown: async () => {},
};
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();

const baton = await connect({ ...settings, host: pool });
baton.serve({ pool }, async (lease) => {
  for await (const { seq } of lease.inbox()) await lease.ack(seq);
  if (nextPool) await lease.handoff({ to: { pool: nextPool } });
});
process.on('message', ({ session, input }) => baton.session(session).send(input, { pool }));
process.send('ready');
