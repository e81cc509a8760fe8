/** Runs actions one at a time, in the order of the calls. */
export class Serial {
  #last: Promise<unknown> = Promise.resolve();
  #unfinished = 0;

  get idle(): boolean {
    return this.#unfinished === 0;
  }

  run<Result>(action: () => Promise<Result>): Promise<Result> {
    this.#unfinished++;
    const result = this.#last.then(action).finally(() => this.#unfinished--);
    this.#last = result.catch(() => undefined);
    return result;
  }
}
