import type { Lease } from '../../index.js';
import { messageOf } from '../../util/errors.js';
import { type Mark, markOf, Recorder } from './events.js';

/** The source waits while this much is unwritten. */
const MAX_WAITING_CHARACTERS = 256 * 1024;

/** Marks a new stream, from when on readers find it. */
export async function begin(lease: Lease, stream: string, prompt: string | undefined): Promise<Mark> {
  const mark = { after: (await lease.session.info()).lastSeq };
  await lease.append(prompt === undefined ? [] : [{ type: 'user_input', content: prompt }], {
    values: { [markOf(stream)]: mark },
  });
  return mark;
}

/** Copies a source into the log, whether or not anyone reads. What arrives during one append goes in the next. */
export async function produce(
  lease: Lease,
  stream: string,
  mark: Mark,
  makeStream: () => ReadableStream<string>,
): Promise<void> {
  const recorder = new Recorder(stream);
  let reader: ReadableStreamDefaultReader<string> | undefined;
  let failure: { error: unknown; cancelled?: true } | undefined;
  let writing: Promise<void> | undefined;
  let waiting = 0;

  const fail = (error: unknown, cancelled?: true): void => {
    failure ??= { error, cancelled };
    reader?.cancel(error).catch(() => undefined);
  };
  const lost = (): void => fail(lease.signal.reason);
  let refused = false;
  async function write(): Promise<void> {
    try {
      while (waiting > 0) {
        waiting = 0;
        await lease.append(recorder.take());
      }
    } catch (error) {
      refused = true;
      fail(error);
    }
    writing = undefined;
  }

  const ended = new AbortController();
  async function hearCancellation(): Promise<void> {
    const options = { after: mark.after, types: ['baton.cancelled'], follow: true, signal: ended.signal };
    for await (const { event } of lease.session.read(options)) return fail(event.reason, true);
  }

  lease.signal.addEventListener('abort', lost);
  // Whatever ends this read also refuses the stream's writes.
  hearCancellation().catch(() => undefined);
  try {
    lease.signal.throwIfAborted();
    reader = makeStream().getReader();
    for (let next = await reader.read(); !next.done && !failure; next = await reader.read()) {
      if (typeof next.value !== 'string')
        throw new TypeError('A chunk is not a string. Pipe the source through a TextDecoderStream');
      if (next.value === '') continue;
      recorder.add(next.value);
      waiting += next.value.length;
      writing ??= write();
      if (waiting > MAX_WAITING_CHARACTERS) await writing;
    }
  } catch (error) {
    fail(error);
  }
  ended.abort();
  await writing;
  lease.signal.removeEventListener('abort', lost);
  // What came after a refused append would leave a hole.
  if (refused) recorder.discard();
  recorder.end(failure ? { ...failure, error: messageOf(failure.error) } : {});
  await lease.append(recorder.take(), { values: { [markOf(stream)]: { ...mark, ended: true } } });
}
