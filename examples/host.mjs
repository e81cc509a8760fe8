// A host that answers the sessions of the pool "chat". Start as many as you like, then:
//   baton send hello "Is anyone there?" --create --pool chat
//   baton cat hello -f
import { connect } from 'agent-baton';

const { BATON_REDIS_URL, BATON_ARCHIVE, BATON_TENANT, BATON_NAMESPACE } = process.env;
const baton = await connect({
  redis: BATON_REDIS_URL,
  archive: BATON_ARCHIVE,
  tenant: BATON_TENANT,
  namespace: BATON_NAMESPACE,
});

/** Call your model here. */
async function reply(messages) {
  return `${baton.host} has read ${messages.length} message(s).`;
}

const server = baton.serve({ pool: 'chat' }, async (lease) => {
  for await (const input of lease.inbox()) {
    const { messages } = await lease.session.messages();
    // The answer and the acknowledgement are one batch, so a crash neither loses a turn nor answers it twice.
    await lease.append({ type: 'llm_response', content: await reply(messages) }, { ack: input.seq });
  }
});

for (const signal of ['SIGINT', 'SIGTERM']) {
  process.once(signal, async () => {
    await server.close({ graceMs: 20_000 });
    await baton.close();
  });
}
console.log(`${baton.host} serves the pool "chat".`);
