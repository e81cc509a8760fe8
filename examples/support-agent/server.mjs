// The HTTP side. It keeps nothing, so any pod can take any request.
import { Readable } from 'node:stream';
import Fastify from 'fastify';

const STATUS = { INVALID_INPUT: 400, NOT_FOUND: 404, INVALID_TRANSITION: 409 };
const body = (properties) => ({ schema: { body: { type: 'object', required: Object.keys(properties), properties } } });
const string = { type: 'string', minLength: 1 };

async function* jsonLines(updates) {
  for await (const update of updates) yield `${JSON.stringify(update)}\n`;
}

export function createServer(baton) {
  const app = Fastify();
  app.setErrorHandler((error, _request, reply) =>
    reply.code(STATUS[error.code] ?? error.statusCode ?? 500).send({ error: error.message }),
  );

  // Streams the turn's id and then the answer. If the customer goes away, the turn goes on.
  app.post('/chats/:id/messages', body({ text: string }), async (request, reply) => {
    const session = await baton.open({ id: request.params.id, pool: 'support' });
    const { lastSeq } = await session.send({ type: 'user_input', content: request.body.text });
    const gone = new AbortController();
    reply.raw.on('close', () => gone.abort());
    const updates = session.turns.stream(lastSeq, { signal: gone.signal });
    return reply.type('application/x-ndjson').send(Readable.from(jsonLines(updates)));
  });

  app.get('/chats/:id/messages', async ({ params }) => (await baton.session(params.id).messages()).messages);

  // The turn's id is named, so a Stop that comes late cannot end the turn behind it.
  app.post('/chats/:id/stop', body({ turn: { type: 'integer' } }), ({ params, body }) =>
    baton.session(params.id).turns.stop({ turn: body.turn }),
  );

  app.get('/approvals', async () => {
    const { sessions } = await baton.list({ waiting: true });
    return sessions.flatMap(({ id: session, questions }) =>
      questions.map(({ id, prompt }) => ({ session, id, prompt })),
    );
  });

  app.post('/approvals', body({ session: string, id: string, answer: string }), ({ body }) =>
    baton.session(body.session).answer(body.id, body.answer),
  );

  // A bank sends a webhook again until it is answered, so its id is the key.
  app.post('/webhooks/payment', body({ id: string, chat: string, order: { type: 'integer' } }), ({ body }) =>
    baton.session(body.chat).send({ type: 'payment_settled', order: body.order }, { idempotencyKey: body.id }),
  );
  return app;
}
