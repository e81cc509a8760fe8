import type { StreamTextTransform, streamText, ToolSet } from 'ai';

export type Transform = StreamTextTransform<ToolSet>;

/** A callback of the user's, whose arguments differ between the versions of the SDK. */
export type Callback = (...given: unknown[]) => unknown;

/** The settings of `streamText` in version 6, and those of version 7 that a turn has to know of. */
export type Settings = Omit<Parameters<typeof streamText>[0], 'prompt'> & {
  toolApproval?: Callback | Record<string, unknown>;
  repairToolCall?: Parameters<typeof streamText>[0]['experimental_repairToolCall'];
  streamRetries?: number;
};
