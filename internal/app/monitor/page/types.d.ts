// What page.go sends. Times are in milliseconds since 1970, and lags in seconds.

type Colour = "GREEN" | "YELLOW" | "RED";
type Kind = "source" | "table" | "layer" | "output";

interface Health {
  status: Colour;
  cause?: string[];
}

interface Part {
  id: string;
  kind: Kind;
  name: string;
  // A table's database.
  group?: string;
  state: string;
  health: Health;
  lag?: number;
  rate?: number;
  changes: number;
  remark?: string;
  copy?: { rows: number; total: number; rate?: number };
  // The size of a copy that has ended while others go on.
  copied?: number;
  destination?: string;
  advice?: string;
  checks?: { equal_at?: number; repaired_rows: number; repair_copies: number };
  bytes?: number;
  parts?: number;
  facts: [string, string][];
}

interface Point {
  at: number;
  lag: Record<string, number>;
  rate: Record<string, number>;
  copy: Record<string, number>;
}

interface Definition {
  sql: string;
  file?: string;
  refused?: string;
  key: string;
  plan: string;
  // The line and the column of a fault, which is in refused if that is set.
  mark?: [number, number];
}

interface State {
  pipeline: string;
  at: number;
  health: Health;
  // Says that the parts are as they were last seen.
  outdated: boolean;
  seen: number;
  owner: { host: string; pid: number; since: string; cluster: boolean } | null;
  parts: Part[];
  edges: [string, string][];
  history: Point[];
  volumes: { name: string; bytes: number; parts: number }[];
  errors: { at: number; part: string; error: string; present: boolean; count: number }[];
  leftovers: { name: string; kind: string; reason: string }[];
  // That of the layer which the request names.
  definition?: Definition;
  purge_seconds?: number;
}

// A part, or several tables.
interface Card {
  id: string;
  name: string;
  members: Part[];
}

// What the reader has chosen.
interface Choice {
  filter: string;
  selected: string;
  shown: number;
  // Says that the details are at the top of the window, since the click was in its lower half.
  above: boolean;
}

type Choose = (change: Partial<Choice>) => void;
