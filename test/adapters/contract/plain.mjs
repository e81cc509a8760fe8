// The reference driver: a tool loop on `baton.agent` alone, with the parts that the adapters share.
import { askApproval, deniedResult } from '../../../dist/src/adapters/shared/approvals.js';
import { providerError } from '../../../dist/src/adapters/shared/provider-errors.js';
import { StepKeys } from '../../../dist/src/adapters/shared/steps.js';

const textOf = (content) => (typeof content === 'string' ? content : content.map(({ text }) => text ?? '').join(''));

function neutralMessage({ role, content, tool_calls: calls = [], tool_call_id: id }) {
  const text = textOf(content ?? '');
  if (role !== 'assistant') return role === 'tool' ? { role, id, text } : { role, text };
  const callOf = ({ id, function: { name, arguments: input } }) => ({ id, name, input: JSON.parse(input) });
  return { role, text, calls: calls.map(callOf) };
}

export default function driver(script) {
  const toolOf = ({ name }) => script.tools.find((tool) => tool.name === name);

  /** `world` calls the model, asks for approvals and runs tools, with or without Baton. */
  async function loop(world, messages, agent) {
    for (;;) {
      const { text, calls } = await world.model({ agent, messages });
      messages.push({ role: 'assistant', text, calls });
      if (calls.length === 0) return text;
      const results = await Promise.all(calls.map((call) => world.call(call)));
      messages.push(...calls.map(({ id }, at) => ({ role: 'tool', id, text: results[at] })));
    }
  }
  const runSubAgent = (world, { name, input }) => loop(world, [{ role: 'user', text: input.input }], name);

  function durable(turn, under) {
    const [keys, sidechain] = [new StepKeys(under), under !== undefined];
    const world = {
      async model(request) {
        world.response = await turn.model(keys.next('model'), async ({ stream }) => {
          const { text, chunks, calls, usage } = await script.model(request).catch((error) => {
            throw providerError(error);
          });
          for await (const chunk of chunks) if (!sidechain) stream(chunk);
          const said = text === '' ? [] : [{ type: 'text', text }];
          return { content: [...said, ...calls.map((call) => ({ type: 'tool_use', ...call }))], usage, sidechain };
        });
        const { content } = world.response;
        const calls = content.flatMap(({ type, ...call }) => (type === 'tool_use' ? call : []));
        return { text: textOf(content), calls };
      },

      async call(call) {
        const [key, tool] = [keys.ofCall(call), toolOf(call)];
        if (!tool) {
          const content = await runSubAgent(durable(turn, key), call);
          await turn.append(key, { type: 'tool_result', id: call.id, content });
          return content;
        }
        const decision = tool.needsApproval ? await askApproval(turn, `${key}:approval`, call) : {};
        if (decision.approved === false) {
          await turn.append(key, deniedResult(call.id, decision.message));
          return decision.message;
        }
        const { input = call.input, edited } = decision;
        const run = ({ signal }) => tool.run(input, { signal });
        return turn.tool(key, { ...call, input, edited, sidechain }, run).catch(({ message }) => message);
      },
    };
    return world;
  }

  function inMemory(decide) {
    const world = {
      model: script.model,
      async call(call) {
        const tool = toolOf(call);
        if (!tool) return runSubAgent(world, call);
        const answer = tool.needsApproval ? await decide(call) : 'approve';
        return answer === 'approve' ? tool.run(call.input).catch(({ message }) => message) : answer.reason;
      },
    };
    return world;
  }

  return {
    async handler(turn) {
      const world = durable(turn);
      await loop(world, (await turn.messages({ format: 'openai' })).messages.map(neutralMessage));
      return world.response;
    },

    withoutBaton() {
      const messages = [];
      return (text, decide) => {
        messages.push({ role: 'user', text });
        return loop(inMemory(decide), messages);
      };
    },
  };
}
