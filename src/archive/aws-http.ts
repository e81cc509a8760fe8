import { request as http, type IncomingHttpHeaders, type IncomingMessage } from 'node:http';
import { request as https } from 'node:https';
import { messageOf } from '../util/errors.js';

// Node's own client, since fetch copies every body and cannot time out on silence alone.

const MAX_TEXT_BYTES = 16 * 1024 * 1024;
const MAX_DETAIL_CHARACTERS = 400;
const LASTING_NETWORK_ERRORS = /CERT|SELF_SIGNED|UNABLE_TO_VERIFY|^EPROTO$|^ERR_(TLS|SSL)_|^HPE_/;
const PASSING_CODES =
  /^(SlowDown|Throttling|RequestTimeout$|InternalError|ConditionalRequestConflict|IDPCommunication)/;
const ENTITIES: Record<string, string> = { amp: '&', lt: '<', gt: '>', quot: '"', apos: "'" };

export interface HttpRequest {
  method: string;
  url: URL;
  headers?: Record<string, string>;
  body?: Uint8Array | string;
  /** How long the connection may be silent. */
  timeoutMs: number;
}

/** A request that failed. `passing` says whether the same request may succeed in a moment. */
export class AwsFailure extends Error {
  constructor(
    message: string,
    readonly passing: boolean = false,
    readonly answer?: { status: number; code: string; headers: IncomingHttpHeaders },
  ) {
    super(message);
  }
}

export function networkFailure(error: unknown): AwsFailure {
  if (error instanceof AwsFailure) return error;
  const code = (error as NodeJS.ErrnoException).code ?? '';
  return new AwsFailure(code || messageOf(error), !LASTING_NETWORK_ERRORS.test(code));
}

/** Resolves with the head of a successful answer. The caller must read its body or destroy it. */
export async function send({ method, url, headers, body, timeoutMs }: HttpRequest): Promise<IncomingMessage> {
  const request = (url.protocol === 'https:' ? https : http)(url, { method, headers, timeout: timeoutMs });
  let response: IncomingMessage | undefined;
  request.on('timeout', () => (response ?? request).destroy(new AwsFailure(`no answer for ${timeoutMs} ms`, true)));
  response = await new Promise<IncomingMessage>((resolve, reject) => {
    request.on('response', resolve).on('error', (error) => reject(networkFailure(error)));
    request.end(body);
  });
  // Whoever reads the body gets the error from there.
  response.on('error', () => undefined);
  if ((response.statusCode ?? 0) < 300) return response;
  const text = await textOf(response);
  if (!request.writableFinished) request.destroy();
  throw refusal(response, text);
}

export async function textOf(response: IncomingMessage): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of response as AsyncIterable<Buffer>) {
      bytes += chunk.length;
      if (bytes > MAX_TEXT_BYTES) throw new AwsFailure('the answer is too long');
      chunks.push(chunk);
    }
  } catch (error) {
    throw networkFailure(error);
  }
  return Buffer.concat(chunks).toString();
}

/** The failure that an error document describes. */
export function refusal({ statusCode: status = 0, headers }: IncomingMessage, xml: string): AwsFailure {
  const code = xmlText(xml, 'Code') ?? '';
  const detail = [`HTTP ${status}`, code, xmlText(xml, 'Message')?.replace(/\.$/, '')].filter(Boolean).join(', ');
  const passing = [408, 429, 500, 502, 503, 504].includes(status) || PASSING_CODES.test(code);
  const printable = detail.replace(/\p{Cc}+/gu, ' ').slice(0, MAX_DETAIL_CHARACTERS);
  return new AwsFailure(printable, passing, { status, code, headers });
}

/** The inner XML of each element of this name. AWS's documents are flat enough to need no parser. */
export function xmlElements(xml: string, name: string): string[] {
  return xml
    .split(`<${name}>`)
    .slice(1)
    .map((rest) => rest.slice(0, Math.max(0, rest.indexOf(`</${name}>`))));
}

export function xmlText(xml: string, name: string): string | undefined {
  return xmlElements(xml, name)[0]?.replace(/&(#x[\da-f]{1,5}|#\d{1,6}|[a-z]+);/gi, (whole, entity: string) =>
    entity.startsWith('#') ? String.fromCodePoint(Number(`0${entity.slice(1)}`)) : (ENTITIES[entity] ?? whole),
  );
}

/** An address from a setting. The message leaves the value out, since it may hold a secret. */
export function httpUrl(value: string, setting: string): URL {
  const url = URL.canParse(value) ? new URL(value) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password) return url;
  throw new AwsFailure(`${setting} must be an http:// or https:// URL without a user or password`);
}

export function awsDomain(region: string): string {
  return region.startsWith('cn-') ? 'amazonaws.com.cn' : 'amazonaws.com';
}
