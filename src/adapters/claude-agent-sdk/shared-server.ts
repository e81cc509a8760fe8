import type { McpServerConfig, Options } from '@anthropic-ai/claude-agent-sdk';
import { fieldsOf } from '../../util/objects.js';

type Instance = Extract<McpServerConfig, { instance: unknown }>['instance'];
type Transport = Parameters<Instance['connect']>[0];
type Message = Parameters<Transport['send']>[0];
type RequestId = string | number;

const CANCELLED = 'notifications/cancelled';
const servers = new WeakMap<Instance, SharedServer>();

/**
 * Lets the queries of turns that run at once use one in-process MCP server, which takes only one connection. Each
 * query numbers its requests from the same start, so they get new ids here.
 */
class SharedServer {
  readonly #instance: Instance;
  readonly #clients = new Set<Transport>();
  readonly #requests = new Map<RequestId | undefined, { client: Transport; id: RequestId }>();
  #connection: { transport: Transport; ready: Promise<void> } | undefined;
  #lastId = 0;

  constructor(instance: Instance) {
    this.#instance = instance;
  }

  async connect(client: Transport): Promise<void> {
    this.#connection ??= this.#open();
    const { transport, ready } = this.#connection;
    this.#clients.add(client);
    client.onmessage = (message, extra) => transport.onmessage?.(this.#toServer(client, message), extra);
    client.onclose = () => this.#leave(client, transport);
    await ready;
    await client.start();
  }

  #open(): { transport: Transport; ready: Promise<void> } {
    const transport: Transport = {
      start: async () => {},
      close: async () => transport.onclose?.(),
      send: (message, options) => this.#toClients(message, options?.relatedRequestId),
    };
    return { transport, ready: this.#instance.connect(transport) };
  }

  #toServer(client: Transport, message: Message): Message {
    if (!('method' in message)) return message;
    if ('id' in message) {
      this.#requests.set(++this.#lastId, { client, id: message.id });
      return { ...message, id: this.#lastId };
    }
    if (message.method !== CANCELLED) return message;
    const cancelled = message.params?.requestId;
    const [requestId] = [...this.#requests].find(([, each]) => each.client === client && each.id === cancelled) ?? [];
    this.#requests.delete(requestId);
    return { ...message, params: { ...message.params, requestId } };
  }

  async #toClients(message: Message, related: RequestId | undefined): Promise<void> {
    if (!('method' in message)) {
      const request = this.#requests.get(message.id);
      this.#requests.delete(message.id);
      return request?.client.send({ ...message, id: request.id });
    }
    if (related !== undefined) return this.#requests.get(related)?.client.send(message);
    // One user's question must not be put to another.
    if ('id' in message && this.#clients.size > 1)
      throw new Error("Several turns use this server. Send the request with the tool's `extra.sendRequest`.");
    await Promise.all([...this.#clients].map((client) => client.send(message)));
  }

  /** Signals the client's running tools. Without clients, the server is free for other uses. */
  #leave(client: Transport, transport: Transport): void {
    for (const [requestId, request] of this.#requests) {
      if (request.client !== client) continue;
      this.#requests.delete(requestId);
      transport.onmessage?.({ jsonrpc: '2.0', method: CANCELLED, params: { requestId } });
    }
    if (!this.#clients.delete(client) || this.#clients.size > 0) return;
    this.#connection = undefined;
    transport.onclose?.();
  }
}

/** The servers for one query. */
export function sharedServers(configs: Options['mcpServers'] = {}): Options['mcpServers'] {
  const entries = Object.entries(configs).map(([name, config]) => {
    const instance = fieldsOf(config).instance as Instance | undefined;
    if (!instance) return [name, config];
    const server = servers.get(instance) ?? new SharedServer(instance);
    servers.set(instance, server);
    // The SDK does nothing with an instance but connect it.
    return [name, { ...config, instance: server }];
  });
  return Object.fromEntries(entries);
}
