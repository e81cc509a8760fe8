// An agent that works through a plan. It keeps nothing on its host, so any other can take the next step.

/** Makes a handler for `baton.serve`. `model` writes plans and does steps. */
export function createAgent(model, say) {
  async function begin(lease, { seq, event }) {
    const { markdown, todos, queue } = await model.plan(event.content);
    await lease.plan.write(
      { markdown, state: { status: 'executing' }, cursor: null },
      { values: { todos, queue }, ack: seq },
    );
  }

  async function takeStep(lease, { resume: { section, text }, progress }) {
    say(`starts "${section.heading}", with ${progress.done} of ${progress.total} done`);
    const content = await model.work(await lease.session.expand(text), lease.signal);
    const todos = (await lease.session.get('todos')).map((todo) =>
      todo.id === section.id ? { ...todo, status: 'completed' } : todo,
    );
    // The result, the todo and the cursor are one batch: a step is done in all three, or in none.
    await lease.plan.write(
      { cursor: { lastCompletedSectionId: section.id } },
      { events: { type: 'llm_response', content }, values: { todos } },
    );
  }

  return async (lease) => {
    const { session } = lease;
    for await (const input of lease.inbox()) await begin(lease, input);
    for (let plan = await session.plan(); plan.resume; plan = await session.plan()) await takeStep(lease, plan);

    const queue = await session.get('queue');
    while (queue.length > 0) {
      const content = await model.work(await session.expand(queue.shift().content), lease.signal);
      await lease.append({ type: 'llm_response', content }, { values: { queue } });
    }
    await lease.plan.write({ state: { status: 'completed' } });
    say('has finished the plan and the queue');
  };
}
