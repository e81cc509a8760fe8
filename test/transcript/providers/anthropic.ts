// The rules of Anthropic's Messages API: the fields are those of its SDK's `ContentBlockParam`, and the rest is what
// the API's documentation and its 400 responses say.
import { BYTES, isObject, isWeb, rules, strings } from './rules.js';

const SERVER_RESULTS = [
  'web_search',
  'web_fetch',
  'code_execution',
  'bash_code_execution',
  'text_editor_code_execution',
  'tool_search',
].map((tool) => `${tool}_tool_result`);

/** Required fields, then optional ones. */
const FIELDS = {
  text: ['text', 'cache_control citations'],
  image: ['source', 'cache_control transformations'],
  document: ['source', 'cache_control citations context title'],
  search_result: ['content source title', 'cache_control citations'],
  container_upload: ['file_id', 'cache_control'],
  thinking: ['thinking signature', ''],
  redacted_thinking: ['data', ''],
  tool_use: ['id name input', 'cache_control caller toolset_name'],
  tool_result: ['tool_use_id', 'cache_control content is_error toolset_name'],
  tool_reference: ['tool_name', 'cache_control'],
  browser_state: ['tabs', 'cache_control state_changes'],
  server_tool_use: ['id name input', 'cache_control caller'],
  ...Object.fromEntries(SERVER_RESULTS.map((type) => [type, ['tool_use_id content', 'cache_control caller']])),
  base64: ['media_type data', ''],
  url: ['url', ''],
  file: ['file_id', ''],
  content: ['content', ''],
  char_location: ['cited_text document_index document_title start_char_index end_char_index', ''],
  page_location: ['cited_text document_index document_title start_page_number end_page_number', ''],
  web_search_result_location: ['cited_text encrypted_index title url', ''],
};
const SHARED = ['text', 'image', 'document', 'search_result'];
const PLACES = {
  user: [...SHARED, 'container_upload', 'tool_result'],
  assistant: [
    'text',
    'thinking',
    'redacted_thinking',
    'tool_use',
    'server_tool_use',
    'container_upload',
    ...SERVER_RESULTS,
  ],
  result: [...SHARED, 'tool_reference', 'browser_state'],
  error: ['text'],
  search_result: ['text'],
  document: ['text', 'image'],
};
const MEDIA_TYPES = { image: ['image/jpeg', 'image/png', 'image/gif', 'image/webp'], document: ['application/pdf'] };

const blocksOf = (content) => (typeof content === 'string' ? [{ type: 'text', text: content }] : (content ?? []));
const ofType = (message, type) => blocksOf(message?.content).filter((block) => block.type === type);

export const checkAnthropic = rules((messages, { need, fields }) => {
  const marks = [];

  function checkSource({ type, source }) {
    if (source?.type === 'text') {
      fields(source, 'media_type data');
      need(type === 'document' && source.media_type === 'text/plain', 'a text source is a plain document');
      return;
    }
    if (!need(['base64', 'url', 'file', 'content'].includes(source?.type), 'a source has a known type')) return;
    fields(source, ...FIELDS[source.type]);
    if (source.type === 'url') need(isWeb(source.url), 'a URL is on the web');
    if (source.type === 'file') need(source.file_id.startsWith('file_'), "a file id is Anthropic's");
    if (source.type === 'content') checkBlocks(source.content, 'document');
    if (source.type !== 'base64') return;
    need(MEDIA_TYPES[type].includes(source.media_type), 'a media type is supported');
    need(BYTES.agree(source.data, source.media_type), 'data is base64 of its media type');
  }

  function checkBlocks(content, place) {
    for (const block of blocksOf(content)) {
      const { type } = block;
      if (!need(PLACES[place].includes(type), `a block is allowed in its place: ${type} in ${place}`)) continue;
      fields(block, ...FIELDS[type]);
      if (type === 'text') {
        need(typeof block.text === 'string' && /\S/.test(block.text), 'text is not blank');
        for (const citation of block.citations ?? []) fields(citation, ...(FIELDS[citation.type] ?? ['']));
      }
      if (type === 'image' || type === 'document') checkSource(block);
      if (type === 'search_result') checkBlocks(block.content, type);
      if (type === 'thinking') need(block.signature, 'thinking is signed');
      if (type === 'server_tool_use') need(/^srvtoolu_\w+$/.test(block.id), "a server tool's id is Anthropic's");
      if (type === 'tool_use') {
        need(/^[a-zA-Z0-9_-]+$/.test(block.id), "a call's id is plain");
        need(/^[a-zA-Z0-9_-]{1,128}$/.test(block.name), "a tool's name is plain");
        need(isObject(block.input), "a call's input is an object");
      }
      if (type === 'tool_result') {
        need(!block.is_error || block.content?.length > 0, 'an error is not empty');
        if (typeof block.content !== 'string') checkBlocks(block.content, block.is_error ? 'error' : 'result');
        const states = ofType(block, 'browser_state').length;
        need(states <= (block.toolset_name ? 1 : 0), 'only a toolset has a browser state, and one');
      }
      if (block.cache_control) marks.push(block.cache_control.ttl ?? '5m');
    }
  }

  const ids = new Set();
  const serverCalls = new Set();
  const openServerCalls = new Set();
  for (const [index, message] of messages.entries()) {
    fields(message, 'role content');
    if (!need(message.role === 'user' || message.role === 'assistant', 'a role is known')) continue;
    const blocks = blocksOf(message.content);
    need(blocks.length > 0, 'a message is not empty');
    checkBlocks(blocks, message.role);
    need(!blocks.at(-1)?.type.endsWith('thinking'), 'a message does not end in thinking');

    const asked = ofType(messages[index - 1], 'tool_use').map(({ id, toolset_name }) => `${id} ${toolset_name}`);
    const results = ofType(message, 'tool_result');
    const answered = results.map(({ tool_use_id, toolset_name }) => `${tool_use_id} ${toolset_name}`);
    need(asked.sort().join() === answered.sort().join(), 'each call has one result, in the next message');
    need(
      results.every((result, at) => blocks[at] === result),
      'results come first',
    );
    if (message.role === 'user' && blocks.length > results.length)
      need(openServerCalls.size === 0, 'a server tool has its result before the next input');

    for (const block of blocks) {
      if (block.type === 'tool_use') need(!ids.has(block.id) && ids.add(block.id), "a call's id is unique");
      if (block.caller?.tool_id) need(serverCalls.has(block.caller.tool_id), 'a caller is in the conversation');
      if (block.type === 'server_tool_use') for (const set of [serverCalls, openServerCalls]) set.add(block.id);
      if (SERVER_RESULTS.includes(block.type))
        need(openServerCalls.delete(block.tool_use_id), "a server tool's result has its call");
    }
  }

  const last = messages.at(-1);
  need(ofType(last, 'tool_use').length === 0, 'each call has one result, in the next message');
  if (last?.role === 'assistant')
    need(
      !/\s$/.test(blocksOf(last.content).at(-1)?.text ?? ''),
      'a last assistant message does not end in white space',
    );
  need(marks.length <= 4, 'there are at most four cache marks');
  need(!/5m.*1h/.test(marks.join()), 'long cache marks come before short ones');
  need(
    strings(messages).every((text) => text.isWellFormed()),
    'text is valid Unicode',
  );
});
