// A scripted model and a shop in memory. Replace them with your own.

const ORDERS = new Map([
  [7, { item: 'teapot', total: 40 }],
  [8, { item: 'sofa', total: 900 }],
]);

export function createShop() {
  const refunds = new Map();
  return {
    async lookUp(order) {
      // `final` tells Baton that another attempt would not help.
      if (!ORDERS.has(order)) throw Object.assign(new Error(`There is no order ${order}.`), { final: true });
      return ORDERS.get(order);
    },
    async refund(order, { idempotencyKey }) {
      refunds.set(idempotencyKey, order);
      return { refunded: order };
    },
    refunded: () => [...refunds.values()],
  };
}

const blocksOf = ({ content }) => (typeof content === 'string' ? [{ type: 'text', text: content }] : content);
const use = (name, input) => ({ content: [{ type: 'tool_use', id: 'call_0', name, input }] });

/** Takes messages in Anthropic's form. It looks up the order that a message names, and asks for a refund if told to. */
export async function scriptedModel(messages, { onText }) {
  const say = (text) => {
    for (const word of text.split(/(?<= )/)) onText(word);
    return { content: [{ type: 'text', text }] };
  };
  const blocks = messages.flatMap(blocksOf);
  const last = blocks.at(-1);
  if (last.type === 'text') {
    const order = Number(/\d+/.exec(last.text)?.[0]);
    return order ? use('look_up', { order }) : say('Which order is this about?');
  }
  const call = blocks.findLast(({ type }) => type === 'tool_use');
  if (last.is_error || call.name === 'refund') return say(last.content);
  const wantsRefund = /refund/i.test(blocks.findLast(({ type }) => type === 'text').text);
  return wantsRefund ? use('refund', call.input) : say(`That is your ${JSON.parse(last.content).item}.`);
}
