// Logs with the blocks of every framework, in any place and any order.
import fc from 'fast-check';

const base64 = (bytes) => Buffer.from(bytes, 'latin1').toString('base64');
export const PNG = base64('\x89PNG\r\n\x1a\n....');
export const JPEG = base64('\xff\xd8\xff\xe0........');
export const PDF = base64('%PDF-1.7....');
const WAV = base64('RIFF....WAVE');
const LINK = 'https://files.test/a';

const text = (words, more = {}) => ({ type: 'text', text: words, ...more });
const inline = (media_type, data) => ({ type: 'base64', media_type, data });
const mark = (ttl) => ({ cache_control: { type: 'ephemeral', ttl } });
const cited = { cited_text: 'c', document_index: 0, document_title: null, start_char_index: 0, end_char_index: 1 };

export const BLOCKS = {
  anthropic: [
    ...['words', 'ends in space ', ' ', '', 'half \ud83d'].map((words) => text(words)),
    text('marked', mark('5m')),
    text('marked for long', mark('1h')),
    text('uncited', { citations: null, parsed_output: null }),
    text('cited', { citations: [{ type: 'char_location', ...cited, file_id: null }] }),
    { type: 'thinking', thinking: 'hm', signature: 'signed' },
    { type: 'thinking', thinking: 'hm', signature: '' },
    { type: 'redacted_thinking', data: 'secret' },
    { type: 'image', source: inline('image/png', PNG), ...mark('5m') },
    { type: 'image', source: inline('image/png', JPEG) },
    { type: 'image', source: inline('image/svg+xml', base64('<svg/>')) },
    { type: 'image', source: inline('image/png', '[removed]') },
    ...[LINK, `data:image/png;base64,${PNG}`, 'file:///a.png', 'a.png'].map((url) => ({
      type: 'image',
      source: { type: 'url', url },
    })),
    { type: 'image', source: { type: 'file', file_id: 'file_1' } },
    { type: 'document', source: inline('application/pdf', PDF), title: 'a.pdf', citations: { enabled: true } },
    { type: 'document', source: inline('application/zip', base64('PK..')) },
    { type: 'document', source: { type: 'text', media_type: 'text/plain', data: 'notes' } },
    { type: 'document', source: { type: 'content', content: [text('chunk', mark('5m'))] } },
    { type: 'document', source: { type: 'url', url: LINK } },
    { type: 'search_result', source: LINK, title: 'Tides', content: [text('low')] },
    { type: 'container_upload', file_id: 'file_1' },
    { type: 'tool_reference', tool_name: 'run' },
    { type: 'browser_state', tabs: [] },
    { type: 'server_tool_use', id: 'srvtoolu_1', name: 'code_execution', input: {} },
    { type: 'server_tool_use', id: 'call_1', name: 'web_search', input: {} },
    { type: 'web_search_tool_result', tool_use_id: 'srvtoolu_1', content: [], index: 1 },
  ],
  openai: [
    { type: 'refusal', refusal: 'No.' },
    { type: 'image_url', image_url: { url: LINK, detail: 'low' } },
    { type: 'image_url', image_url: { url: `data:image/bmp;base64,${base64('BM....')}` } },
    { type: 'input_audio', input_audio: { data: WAV, format: 'wav' } },
    { type: 'file', file: { filename: 'a.pdf', file_data: `data:application/pdf;base64,${PDF}` } },
    { type: 'file', file: { file_id: 'file-1' } },
    { type: 'input_text', text: 'asked' },
    { type: 'output_text', text: 'said', annotations: [], logprobs: [] },
    { type: 'input_image', image_url: `data:image/jpeg;base64,${JPEG}`, detail: 'auto' },
    { type: 'input_file', file_url: LINK },
    { type: 'reasoning', id: 'rs_1', summary: [{ type: 'summary_text', text: 'hm' }], encrypted_content: 'secret' },
    { type: 'reasoning', summary: '' },
    { type: 'web_search_call', id: 'ws_1', status: 'completed' },
  ],
  'openai-agents': [
    { type: 'input_image', image: LINK },
    { type: 'input_image', image: { id: 'file-1' } },
    { type: 'input_file', file: `data:application/pdf;base64,${PDF}`, filename: 'a.pdf' },
    { type: 'image', image: { data: PNG, mediaType: 'image/png' } },
    { type: 'audio', audio: WAV, format: 'wav', transcript: 'hello' },
  ],
  langchain: [
    text('streamed', { index: 0, annotations: [] }),
    { type: 'reasoning', reasoning: 'hm', index: 0 },
    { type: 'image_url', image_url: LINK },
    { type: 'image', mimeType: 'image/png', data: PNG },
    { type: 'image', source_type: 'url', url: LINK },
    { type: 'file', source_type: 'base64', mime_type: 'application/pdf', data: PDF, metadata: { filename: 'a.pdf' } },
    { type: 'file', source_type: 'id', id: 'file-1' },
    { type: 'video', mimeType: 'video/mp4', url: LINK },
    { type: 'audio', mimeType: 'audio/ogg', data: base64('OggS..') },
    { type: 'text-plain', text: 'notes', title: 'a.txt' },
    { type: 'tool_call_chunk', args: '{"a', index: 1 },
    { type: 'input_json_delta', input: '{"a', index: 1 },
    { type: 'invalid_tool_call', name: 'run', args: '{', error: 'cut off' },
    { type: 'server_tool_call', id: 's', name: 'search', args: {} },
    { type: 'non_standard', value: {} },
  ],
  'ai-sdk': [
    text('', { providerOptions: { google: { thoughtSignature: 'signed' } } }),
    text('odd', { providerOptions: { cache: true } }),
    { type: 'reasoning', text: 'hm', providerMetadata: { anthropic: { signature: 'signed' } } },
    { type: 'image', image: PNG },
    { type: 'file', mediaType: 'text/csv', data: base64('a,b') },
    { type: 'file', mediaType: 'image', data: { type: 'url', url: LINK } },
    { type: 'file', mediaType: 'text/plain', url: 'data:text/plain,a%20b%', filename: 'a.txt' },
    { type: 'image-data', mediaType: 'image/png', data: PNG },
    { type: 'file-url', url: 'gs://bucket/a.pdf', mediaType: 'application/pdf' },
    { type: 'tool-call', toolCallId: 'p', toolName: 'search', input: {}, providerExecuted: true },
    { type: 'tool-result', toolCallId: 'p', toolName: 'search', output: { type: 'json', value: [] } },
    { type: 'tool-approval-request', approvalId: 'q', toolCallId: 'a' },
    { type: 'source', sourceType: 'url', id: 's', url: LINK },
    { type: 'data-weather', data: { rain: true } },
    { type: 'step-start' },
  ],
  mcp: [
    { type: 'resource_link', uri: LINK, name: 'a' },
    { type: 'resource', resource: { uri: LINK, text: 'notes' } },
  ],
  other: [
    ...['text', 'image', 'file', 'document', 'thinking', 'tool_use', 'tool_result', 'constructor', ''].map((type) => ({
      type,
    })),
    { type: 'text', text: 5 },
    { type: 'directory', name: 'src' },
    { type: 'message', user: 'U1', text: 'hello' },
  ],
};

const known = fc.oneof(...Object.values(BLOCKS).map((blocks) => fc.constantFrom(...blocks)));
const json = fc.jsonValue({ maxDepth: 2, stringUnit: 'grapheme-ascii' });
/** A block with one field lost, or of the wrong type. */
const damaged = fc.tuple(known, fc.nat(), fc.option(json, { nil: undefined })).map(([block, at, value]) => {
  const names = [...Object.keys(block).filter((name) => name !== 'type'), 'other'];
  return { ...block, [names[at % names.length]]: value };
});
const block = fc.oneof({ arbitrary: known, weight: 5 }, damaged);
const blocks = (item) => fc.array(item, { maxLength: 4 });

const id = fc.oneof(
  fc.constantFrom('a', 'b'),
  fc.constantFrom('a_2', 'functions.ls:0', 'functions:ls.0', '', 'x'.repeat(70)),
);
const name = fc.constantFrom('run', 'run', 'files.read', '', 'n'.repeat(200), undefined);
const input = fc.oneof(fc.constantFrom({}, { path: 'a' }, '{"cut', undefined), json);
const callExtra = fc.constantFrom(
  {},
  { caller: { type: 'direct' }, toolset_name: 'browser' },
  { caller: { type: 'code_execution_20250825', tool_id: 'srvtoolu_1' } },
  { ...mark('5m'), index: 1 },
  {
    dynamic: true,
    title: 'Run',
    toolMetadata: { from: 'mcp' },
    providerOptions: { google: { thoughtSignature: 'signed' } },
  },
);
const callBlock = fc.tuple(id, name, input, callExtra, fc.nat(2)).map(([id, name, input, extra, form]) =>
  [
    { type: 'tool_use', id, name, input, ...extra },
    { type: 'tool_call', id, name, args: input },
    { type: 'tool-call', toolCallId: id, toolName: name, input, ...extra },
  ].at(form),
);
const output = fc.oneof(fc.constantFrom('ok', '', ' ', undefined), blocks(block), json);
const outputType = fc.constantFrom('text', 'json', 'error-text', 'error-json', 'content', 'execution-denied');
const resultBlock = fc.oneof(
  fc.record({ type: fc.constant('tool_result'), tool_use_id: id, content: output, is_error: fc.boolean() }),
  fc.record({
    type: fc.constant('tool-result'),
    toolCallId: id,
    output: fc.record({ type: outputType, value: output }),
  }),
);
const words = fc.constantFrom('said', 'ends in space ', ' ', '');
const asked = fc.oneof(words, blocks(block), blocks(fc.oneof(block, resultBlock)));
const said = fc.oneof(
  words,
  blocks(block),
  blocks(fc.oneof(block, callBlock)),
  blocks(fc.oneof(block, callBlock, resultBlock)),
);
const typed = (type, fields) => fc.record({ type: fc.constant(type), ...fields });
const result = (id) =>
  typed('tool_result', {
    id,
    content: output,
    isError: fc.boolean(),
    denied: fc.constantFrom(undefined, undefined, true),
  });
const message = fc.oneof(
  fc.record({ role: fc.constantFrom('system', 'user', 'tool'), content: asked }),
  fc.record({ role: fc.constant('assistant'), content: said }),
);

const turn = fc.integer({ min: 1, max: 3 });
const ofTurn = fc.oneof(
  typed('baton.turn_started', { turn }),
  typed('baton.turn_ended', { turn, status: fc.constant('stopped'), ack: turn }),
  typed('baton.asked', { id: fc.constant('q'), call: id, choices: fc.constantFrom(['approve', 'deny'], undefined) }),
  typed('baton.answered', { question: fc.constant('q'), answer: fc.constantFrom('approve', 'deny', { edit: 1 }) }),
);
const single = fc.oneof(
  { arbitrary: typed('user_input', { content: asked }), weight: 4 },
  { arbitrary: typed('llm_response', { content: said }), weight: 6 },
  { arbitrary: result(id), weight: 3 },
  { arbitrary: ofTurn, weight: 3 },
  typed('tool_use', { id, name, input }),
  typed('compaction', { messages: blocks(message) }),
);
const answeredCall = fc.tuple(callBlock, result(fc.constant(''))).map(([call, answer]) => [
  { type: 'llm_response', content: [call] },
  { ...answer, id: call.id ?? call.toolCallId },
]);

/** As the log would give them back: as JSON. */
export const logs = fc
  .array(fc.oneof({ arbitrary: single.map((event) => [event]), weight: 3 }, answeredCall), {
    maxLength: 12,
    size: 'max',
  })
  .map((events) => JSON.parse(JSON.stringify(events.flat())));
