import type { Baton, SessionInfo } from '../../index.js';

/** The sessions of a project, or of the whole tenant, a page at a time. */
export async function* sessionPages(baton: Baton, project: string | undefined): AsyncGenerator<SessionInfo[]> {
  let cursor: string | undefined;
  do {
    const page = await baton.list({ project, cursor, limit: 200 });
    yield page.sessions;
    cursor = page.cursor;
  } while (cursor);
}
