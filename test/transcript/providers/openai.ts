// The rules of OpenAI's Chat Completions API: the fields are those of its SDK's `ChatCompletionMessageParam`, and the
// rest is what the API's documentation and its 400 responses say.
import { BYTES, isWeb, rules, strings } from './rules.js';

const IMAGE = /^data:(image\/(?:jpeg|png|gif|webp));base64,(.*)$/s;
const PDF = /^data:(application\/pdf);base64,(.*)$/s;
const holds = (pattern, url) => {
  const [, type, data] = pattern.exec(url) ?? [];
  return type !== undefined && BYTES.agree(data, type);
};

export const checkOpenAI = rules((messages, { need, fields }) => {
  function checkPart(part) {
    const { type, text, image_url: image, input_audio: audio, file } = part;
    if (!need(['text', 'image_url', 'input_audio', 'file'].includes(type), 'a part has a known type')) return;
    fields(part, type);
    if (type === 'text') need(typeof text === 'string' && text !== '', 'text is not empty');
    if (type === 'image_url' && fields(image, 'url', 'detail'))
      need(isWeb(image.url) || holds(IMAGE, image.url), 'an image is on the web, or of a supported type');
    if (type === 'input_audio' && fields(audio, 'data format'))
      need(['wav', 'mp3'].includes(audio.format), 'audio is WAV or MP3');
    if (type !== 'file') return;
    if (file?.file_id)
      need(fields(file, 'file_id', 'filename') && file.file_id.startsWith('file-'), "a file id is OpenAI's");
    else if (fields(file, 'filename file_data')) need(holds(PDF, file.file_data), 'a file is a PDF');
  }

  const open = new Set();
  for (const message of messages) {
    const { role, content, tool_calls: calls } = message;
    if (role === 'tool') {
      fields(message, 'role content tool_call_id');
      need(typeof content === 'string', 'a result is text');
      need(open.delete(message.tool_call_id), 'a result answers an open call');
      continue;
    }
    need(open.size === 0, 'each call has its result before the next message');
    need(['system', 'user', 'assistant'].includes(role), 'a role is known');
    fields(message, 'role content', role === 'assistant' ? 'tool_calls' : '');
    need(content?.length > 0 || (content === null && calls), 'a message is not empty');
    if (Array.isArray(content) && need(role === 'user', 'only a user has parts')) content.forEach(checkPart);
    if (calls) need(calls.length >= 1 && calls.length <= 128, 'a message has 1 to 128 calls');
    for (const call of calls ?? []) {
      fields(call, 'id function');
      fields(call.function, 'name arguments');
      need(call.id.length >= 1 && call.id.length <= 40, "a call's id has 1 to 40 characters");
      need(!open.has(call.id) && open.add(call.id), "a call's id is unique in its message");
      need(/^[a-zA-Z0-9_-]{1,64}$/.test(call.function.name), "a tool's name is plain");
      need(typeof call.function.arguments === 'string', 'arguments are text');
    }
  }
  need(open.size === 0, 'each call has its result before the next message');
  need(
    strings(messages).every((text) => text.isWellFormed()),
    'text is valid Unicode',
  );
});
