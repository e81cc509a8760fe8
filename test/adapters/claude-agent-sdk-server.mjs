// An MCP server in a process of its own, whose one tool adds a line to a file.
import { appendFileSync } from 'node:fs';
import { createSdkMcpServer, tool } from '@anthropic-ai/claude-agent-sdk';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { z } from 'zod';

const note = tool('note', 'Notes a line.', { text: z.string() }, async ({ text }) => {
  appendFileSync(process.argv[2], `${text}\n`);
  return { content: [{ type: 'text', text: 'noted' }] };
});
await createSdkMcpServer({ name: 'books', tools: [note] }).instance.connect(new StdioServerTransport());
