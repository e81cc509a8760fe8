// An agent that keeps nothing in memory: each round starts from the log, so any host can do the next one.

/** Makes a handler for `baton.serve`. */
export function createAgent({ model, tools }) {
  async function takeTurn(lease, input) {
    for (;;) {
      // The calls without a result: those of the last response, whichever host got it.
      for (const call of (await lease.session.recovery()).calls) await lease.append(await useTool(lease, call));

      const { messages } = await lease.session.messages();
      const request = { model: 'scripted', messages };
      const { content, usage } = await lease.record(request, ({ signal }) => model(request, { signal }));
      const done = !content.some((block) => block.type === 'tool_use');
      // The answer and the acknowledgement are one batch, so the input is answered exactly once.
      await lease.append({ type: 'llm_response', content, usage }, done ? { ack: input.seq } : {});
      if (done) return;
    }
  }

  async function useTool(lease, { seq, id, name, input }) {
    try {
      const { run, repeatable } = tools[name];
      // Models reuse ids, so the key has the call's place in the log too.
      const content = await lease.step(`${seq}:${id}`, (context) => run(input, context), { repeatable });
      return { type: 'tool_result', id, content };
    } catch (error) {
      if (error.name === 'BatonError' && error.code !== 'STEP_INTERRUPTED') throw error;
      const content = error.code === 'STEP_INTERRUPTED' ? 'Interrupted. It may have run.' : error.message;
      return { type: 'tool_result', id, content, isError: true };
    }
  }

  /** The calls of a cancelled turn must not run in the next one. */
  async function dropCalls(lease) {
    for (const { id } of (await lease.session.recovery()).calls) {
      await lease.append({ type: 'tool_result', id, content: 'Cancelled.', isError: true });
    }
  }

  return async (lease) => {
    for await (const input of lease.inbox()) {
      if (input.event.type === 'user_input') {
        await lease.run(() => takeTurn(lease, input), { context: `input ${input.seq}` });
      } else {
        if (input.event.type === 'baton.cancelled') await dropCalls(lease);
        await lease.ack(input.seq);
      }
    }
  };
}
