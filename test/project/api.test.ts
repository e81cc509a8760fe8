import { expect, test } from 'vitest';
import { apiReport } from './api-report.js';

const { text, undocumented, unexported } = apiReport();

test('the public API is what docs/api.txt says', async () => {
  await expect(text).toMatchFileSnapshot('../../docs/api.txt');
});

test('every export has a doc comment', () => {
  expect(undocumented).toEqual([]);
});

/** Types that no argument or result has by itself, so that their names stay free to change. */
const PARTS_OF = {
  AttachmentSelector: ['AttachmentRef'],
  AuditEntry: ['Details'],
  SearchHit: ['Hit'],
  OwnEvent: ['OwnFields', 'StepFields', 'StepKind', 'TurnFields', 'TurnKey', 'WaitKind', 'LogName', 'LifecycleTable'],
  AiSdkMessage: ['AiSdkPart', 'AiSdkOutput', 'JsonValue', 'ProviderOptions'],
  AiSdkUIMessage: ['AiSdkUIPart', 'AiSdkToolState'],
  Plan: ['PlanParts'],
  ImportOptions: ['TranscriptOptions'],
  HandoffOptions: ['TransferOptions'],
  AppendOptions: ['WithValues'],
  // Its base class, and the types of its protected methods.
  BatonSession: ['HistorySession', 'History', 'Edit', 'Tokens'],
};

test('every type in a signature can be imported, or is listed as a part of one that can', () => {
  expect(unexported).toEqual(Object.values(PARTS_OF).flat().sort());
});
