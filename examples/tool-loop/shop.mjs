// Stand-ins for a model and a shop, so that the example needs no API key.

const call = (id, name) => ({ type: 'tool_use', id, name, input: { order: 1042 } });
const text = (words) => ({ type: 'text', text: words });

/** Takes and gives what Anthropic's Messages API does. */
export async function model({ messages }) {
  const { content } = messages.at(-1);
  if (typeof content === 'string') {
    return { content: [text('I will see to it.'), call('call_1', 'look_up'), call('call_2', 'refund')] };
  }
  const failed = content.some((result) => result.is_error);
  return {
    content: [text(failed ? 'The refund may not have gone out. I have asked for a check.' : 'It is refunded.')],
  };
}

export const tools = {
  look_up: { repeatable: true, run: async ({ order }) => `Order ${order}: one teapot, 24.00, arrived broken.` },
  // A real one would pass `fence` on, so that the shop can refuse a host that has lost the session.
  refund: { repeatable: false, run: async ({ order }) => `Refunded 24.00 for order ${order}.` },
};
