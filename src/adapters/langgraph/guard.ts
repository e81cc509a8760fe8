import { BaseCallbackHandler } from '@langchain/core/callbacks/base';
import type { Lease } from '../../index.js';

type ChainStart = Parameters<NonNullable<BaseCallbackHandler['handleChainStart']>>;

/** Asks Redis before work that starts within a step, where no checkpoint comes first. */
export class LeaseGuard extends BaseCallbackHandler {
  readonly name = 'baton_lease';
  readonly #lease: Lease;

  constructor(lease: Lease) {
    super({ raiseError: true, ignoreLLM: true, ignoreRetriever: true, ignoreCustomEvent: true });
    this.#lease = lease;
  }

  override async handleToolStart(): Promise<void> {
    await this.#lease.renew();
  }

  /** The path of a functional API's task ends in `true`. What runs inside it inherits the path, under other names. */
  override async handleChainStart(...[, , , , , metadata = {}, , name]: ChainStart): Promise<void> {
    const { langgraph_path: path, langgraph_node: node } = metadata;
    if (Array.isArray(path) && path.at(-1) === true && name === node) await this.#lease.renew();
  }

  override copy(): LeaseGuard {
    return new LeaseGuard(this.#lease);
  }
}
