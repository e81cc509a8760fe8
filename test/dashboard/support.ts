import type { Browser } from 'playwright-core';
import { afterAll, beforeEach, expect, onTestFinished } from 'vitest';
import { createToken, type Scope } from '../../src/gateway/access/tokens.js';
import { startGateway } from '../../src/gateway/server.js';
import { deploy } from '../support/deployment.js';
import { browserPath, launch } from './browser.js';

let browser: Promise<Browser> | undefined;

beforeEach((context) => {
  if (!browserPath) context.skip('no Chromium on PATH, and BATON_CHROMIUM is not set');
});
afterAll(async () => (await browser)?.close());

/** A deployment, its gateway and a tab. The test fails if the page throws, or asks anyone but the gateway for anything. */
export async function setUp({ bypassCSP = false } = {}) {
  const deployment = await deploy();
  const { baton } = deployment;
  let gateway = await startGateway({ baton, port: 0 });
  const { url } = gateway;
  browser ??= launch();
  const context = await (await browser).newContext({ bypassCSP, viewport: { width: 1280, height: 800 } });
  context.setDefaultTimeout(20_000);
  const faults: string[] = [];
  context.on('weberror', (error) => faults.push(String(error.error())));
  context.on('console', (message) => /Content Security Policy/i.test(message.text()) && faults.push(message.text()));
  context.on('request', (request) => request.url().startsWith(`${url}/`) || faults.push(request.url()));
  const page = await context.newPage();
  onTestFinished(async () => {
    await context.close();
    await gateway.close();
    expect(faults).toEqual([]);
  });
  return {
    ...deployment,
    url,
    page,
    /** Signs in by link, and goes to a route. */
    async open(route: string, scope: Scope = 'admin') {
      const made = await createToken(baton, { scope });
      await page.goto(`${url}/#token=${made.token}`);
      await page.getByRole('link', { name: 'Fleet' }).waitFor();
      await page.goto(`${url}/#/${route}`);
      return made;
    },
    stopGateway: () => gateway.close(),
    async restartGateway() {
      gateway = await startGateway({ baton, port: Number(new URL(url).port) });
    },
  };
}

export const says = (content: unknown) => ({ type: 'llm_response', content });
export const asks = (content: unknown) => ({ type: 'user_input', content });
