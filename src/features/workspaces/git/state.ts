import { createHash } from 'node:crypto';
import { z } from 'zod';

const commitSchema = z.string().regex(/^([0-9a-f]{40}|[0-9a-f]{64})$/, 'must be the id of a commit');

const isPlainName = (name: string): boolean =>
  name.isWellFormed() &&
  !name.includes('..') &&
  !name.startsWith('-') &&
  name
    .split('/')
    .every((part) => /^[\p{L}\p{M}\p{N}_-][\p{L}\p{M}\p{N}_.+-]*$/u.test(part) && !/\.(lock)?$/.test(part));

/** A branch, tag or commit, in a form that git cannot read as an option, a path, a range or a refspec. */
export const refSchema: z.ZodString = z
  .string()
  .max(200)
  .refine(isPlainName, "must be a plain git name, such as 'main' or 'fix/login-2'");

/** The readable part of a workspace's branch name. */
export const labelSchema: z.ZodString = z
  .string()
  .max(48)
  .refine(
    (label) => isPlainName(label) && !label.includes('/'),
    "must be letters, digits, '_', '-' and '.', such as 'fix-login', and begin with neither '-' nor '.'",
  );

export const keySchema: z.ZodString = z.string().regex(/^[0-9a-f]{20}$/);
export const fenceSchema: z.ZodInt = z.int().nonnegative();

/** A saved workspace. It counts once it is in the session's log. */
export interface WorkspaceState {
  /** Whose it is. With `fence`, it names the ref that it was pushed to. */
  key: string;
  fence: number;
  branch: string;
  /** The last commit of the branch. */
  head: string;
  /** A commit outside the branch that holds the index and every file that git does not ignore. */
  snapshot: string;
  /** The tree of those files. */
  tree: string;
}

export const workspaceStateSchema: z.ZodType<WorkspaceState> = z.object({
  key: keySchema,
  fence: fenceSchema,
  branch: refSchema,
  head: commitSchema,
  snapshot: commitSchema,
  tree: commitSchema,
});

/** Whose a workspace is, so that a sweep can look the session up. */
export const ownerSchema = z.object({
  deployment: z.string(),
  tenant: z.string(),
  id: z.string(),
  incarnation: z.string().regex(/^\w+$/),
});
export type Owner = z.infer<typeof ownerSchema>;

/** A name that is safe in refs and paths, for whatever tells one session from all others. */
export function workspaceKey(...identity: string[]): string {
  return createHash('sha256').update(JSON.stringify(identity)).digest('hex').slice(0, 20);
}

/** Where a session's snapshots lie on the remote: one ref for each lease, named by its fence, and one named `owner`. */
export function savedRefs(key: string): string {
  return `refs/baton/${key}/`;
}
