import type { AddressInfo, Socket } from 'node:net';
import Fastify, { type FastifyBaseLogger, type FastifyInstance, LogController } from 'fastify';
import type { Logger } from 'pino';
import { BatonError } from '../index.js';
import { hidingTokens } from './logs.js';
import { type GatewayOptions, gateway } from './plugin.js';
import { noSuchRoute, sendProblem } from './problems.js';

export interface StartOptions extends GatewayOptions {
  /** The default is 7300, and 0 takes any that is free. */
  port?: number;
  /** The address to listen on. The default is `127.0.0.1`. */
  host?: string;
  /** Gets failures and, at level `debug`, every request. */
  logger?: Logger;
}

export interface RunningGateway {
  url: string;
  /** Ends streams and long polls, and gives other requests 10 seconds to finish. */
  close(): Promise<void>;
}

const GRACE_MS = 10_000;

/** Node's own `close` would wait for connections that fall idle later, and for those that a browser opens ahead. */
function closerOf(app: FastifyInstance): () => Promise<void> {
  const sockets = new Set<Socket>();
  app.server.on('connection', (socket) => sockets.add(socket.once('close', () => sockets.delete(socket))));
  const closeIdle = (): void => {
    app.server.closeIdleConnections();
    for (const socket of sockets) if (socket.bytesRead === 0) socket.destroy();
  };
  return async () => {
    const sweep = setInterval(closeIdle, 20);
    const deadline = setTimeout(() => app.server.closeAllConnections(), GRACE_MS);
    await app.close().finally(() => {
      clearInterval(sweep);
      clearTimeout(deadline);
    });
  };
}

/** Runs the gateway as a server of its own. */
export async function startGateway({
  port = 7300,
  host = '127.0.0.1',
  logger,
  ...options
}: StartOptions): Promise<RunningGateway> {
  const app = Fastify({
    loggerInstance: logger as FastifyBaseLogger | undefined,
    // Here too, for the URLs that reach no route of the plugin.
    childLoggerFactory: hidingTokens((parent, bindings, settings) => parent.child(bindings, settings)),
    logController: new LogController({ disableRequestLogging: !logger?.isLevelEnabled('debug') }),
    // The library says when an id is too long, and says it better than a 404.
    routerOptions: { maxParamLength: 8_192 },
    requestTimeout: 120_000,
    return503OnClosing: false,
    frameworkErrors: sendProblem,
  });
  const close = closerOf(app);
  app.setErrorHandler(sendProblem).setNotFoundHandler(noSuchRoute);
  await app.register(gateway, options);
  try {
    await app.listen({ port, host, backlog: 4_096 });
  } catch (cause) {
    await app.close();
    const message = `The gateway cannot listen on port ${port} of ${host} (${(cause as { code?: string }).code}). Choose another port or address.`;
    throw new BatonError('UNAVAILABLE', message, { cause });
  }
  const address = app.server.address() as AddressInfo;
  const reachable = host === '0.0.0.0' || host === '::' ? '127.0.0.1' : host.includes(':') ? `[${host}]` : host;
  return { url: `http://${reachable}:${address.port}`, close };
}
