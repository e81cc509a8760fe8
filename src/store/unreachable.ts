import { once } from 'node:events';
import { connect } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { BatonError, messageOf } from '../util/errors.js';

/** A cause that Baton has found out itself, with what to do about it. */
export class Diagnosis extends Error {
  readonly advice: string;
  readonly reason: string | undefined;

  constructor(problem: string, advice: string, reason?: string) {
    super(problem);
    this.advice = advice;
    this.reason = reason;
  }
}

const BAD_CREDENTIALS = /^(WRONGPASS|NOAUTH)\b|^ERR invalid (password|username)/;
/** A primary has become a replica before a wait for durability. */
export const DEMOTED: RegExp = /^ERR WAIT(AOF)? cannot be used with replica/;
const IS_A_REPLICA = "It is a replica: give the primary's address, or try again after the failover.";
/** All that is seen when only one side speaks TLS. */
const NO_REPLY =
  /ETIMEDOUT|ECONNRESET|EPIPE|no answer for|Connection is closed|WRONG_VERSION|PACKET_LENGTH|Protocol error/;

/** Matched against an error's message and its code. The first that matches counts. */
const CAUSES: [pattern: RegExp, advice: string, reason?: string][] = [
  [BAD_CREDENTIALS, 'Check the user and the password.', 'credentials'],
  [/^NOPERM\b/, 'Its ACL denies that: give the user the rights that Baton needs, for this namespace.', 'acl'],
  [/^READONLY\b/, IS_A_REPLICA, 'replica'],
  [DEMOTED, IS_A_REPLICA, 'replica'],
  [/CROSSSLOT/, 'It has gained shards, and further calls keep within one slot: try again.'],
  [/ENOTFOUND|EAI_AGAIN/, 'DNS has no address for that host name: check its spelling and the network.', 'dns'],
  [/ERR_TLS_CERT_ALTNAME_INVALID/, 'Use a host name that the certificate has, or give one as ?servername=.', 'tls'],
  [/CERT_HAS_EXPIRED|CERT_NOT_YET_VALID/, "Check the dates of its certificate, and this machine's clock.", 'tls'],
  [/SELF_SIGNED_CERT|UNABLE_TO_(GET_ISSUER|VERIFY)/, "Its certificate's CA is not trusted: give that as ?ca=.", 'tls'],
  [/ALERT_(\w*CERTIFICATE|UNKNOWN_CA)/, 'It wants a client certificate that it trusts: give ?cert= and ?key=.', 'tls'],
  [/ERR_SSL_|ERR_OSSL_/, 'Check the TLS settings of both sides.', 'tls'],
];

/** The words of a failure. Redis repeats the arguments of a command that it does not know, and those may be AUTH's. */
export function problemOf(cause: unknown): string {
  const { code = '', library, reason } = Object(cause) as { code?: string; library?: string; reason?: string };
  return (library && reason) || messageOf(cause).replace(/,? with args beginning with:.*/s, '') || code;
}

/** A refusal that will last, unlike MOVED or BUSY. */
export const denialOf = (reply: unknown): string | undefined =>
  reply instanceof Error && /^(ERR|NOPERM)\b/.test(reply.message) ? problemOf(reply) : undefined;

const textOf = (cause: unknown): string => `${messageOf(cause)} ${(Object(cause) as { code?: string }).code}`;

export const refusesCredentials = (cause: unknown): boolean => BAD_CREDENTIALS.test(messageOf(cause));

/** `renewal` is why the credentials could not be renewed, if they could not. */
export function unreachable(address: string, cause: unknown, renewal?: Error): BatonError {
  const [, usual = 'Check that it is up, and try again.', kind] =
    CAUSES.find(([pattern]) => pattern.test(textOf(cause))) ?? [];
  const { advice, reason } = cause instanceof Diagnosis ? cause : { advice: usual, reason: kind };
  const next = renewal && reason === 'credentials' ? renewal.message : advice;
  // The cause is not kept: ioredis hangs the failed command on it, and that may be AUTH.
  const message = `Redis at ${address} is unavailable (${problemOf(cause)}). Nothing was stored. ${next}`;
  return new BatonError('UNAVAILABLE', message, reason ? { reason } : {});
}

/** Tries the server with TLS if the failure was without, and the reverse. It sends no credentials. */
export async function findTlsMismatch(
  cause: unknown,
  { host, port, tls }: { host?: string; port?: number; tls?: unknown },
  waitMs: number,
): Promise<Diagnosis | undefined> {
  if (port === undefined || !NO_REPLY.test(textOf(cause))) return undefined;
  const signal = AbortSignal.timeout(Math.ceil(waitMs));
  // Whoever's certificate it is, a handshake shows that the server speaks TLS.
  const socket = tls ? connect({ host, port }) : connectTls({ host, port, rejectUnauthorized: false });
  socket.on('error', () => undefined);
  try {
    if (!tls) {
      await once(socket, 'secureConnect', { signal });
      return new Diagnosis('it speaks TLS, and the connection did not', 'Begin the URL with rediss.', 'tls');
    }
    socket.write('PING\r\n');
    const [reply] = await once(socket, 'data', { signal });
    if (!/^[+-]/.test(String(reply))) return undefined;
    return new Diagnosis('it does not speak TLS on that port', 'Use its TLS port, or redis in place of rediss.', 'tls');
  } catch {
    return undefined;
  } finally {
    socket.destroy();
  }
}
