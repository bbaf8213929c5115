import { ask } from "./cli.js";
import type { Capabilities } from "./contract.js";

type Listing = Capabilities & Record<"installed" | "path" | "efforts" | "nativeOptions", unknown>;

/** The name of every harness, sorted. */
export function listAdapters(): string[] {
  return ask<{ harnesses: Listing[] }>(["list", "--json"]).harnesses.map(({ harness }) => harness);
}

/** What a harness can do, as its adapter declares it. No CLI is started. */
export function getCapabilities(name: string): Capabilities {
  const { installed, path, efforts, nativeOptions, ...capabilities } = ask<Listing>(["list", "--json", "--", name]);
  return capabilities;
}
