// What the console sends. Its views and its message have the same types.

/** @typedef {"fine" | "busy" | "warning" | "blocked"} Level */
/** @typedef {{level: Level, state: string, cause?: string, next?: string}} Diagnosis */
/** @typedef {{type: string, status: string, level: Level, reason: string, message?: string, since: string | null}} Condition */
/** @typedef {{label: string, values: string[]}} Fact */
/** @typedef {{name: string, wanted: number, ready: number, standby: number, kept: number}} Group */
/** @typedef {{peer: string, established: boolean, bfd?: string, cause?: string}} Session */
/** @typedef {{address: string, service: string, announce: string, released?: boolean}} ServiceAddress */
/**
 * @typedef {Diagnosis & {name: string, labels?: Record<string, string>, address?: string, cluster?: string, group?: string,
 *   standby?: boolean, percent?: number, machine?: string, data?: string, reserved?: string, served?: string, bgp?: Session[],
 *   facts: Fact[], hardware: Fact[], conditions: Condition[]}} Host
 */
/**
 * @typedef {Diagnosis & {key: string, namespace: string, name: string, labels?: Record<string, string>, uid: string,
 *   created: string | null, version: string, groups: Group[], endpoints: Fact[], conditions: Condition[],
 *   template?: {name: string, revision: number, moving: boolean}, services?: ServiceAddress[], snapshotSeconds: number}} Cluster
 */
/** @typedef {Diagnosis & {name: string, uid: string, cluster: string, wanted: number, ready: number, endpoints?: string[]}} App */
/** @typedef {{family: string, used: number, free: string}} Usage */
/** @typedef {Diagnosis & {name: string, use: string, ranges?: string[], usage?: Usage[]}} Pool */
/** @typedef {{name: string, address: string, leader: boolean, clusters: number}} Member */
/** @typedef {{name: string, unhealthy?: boolean, absent: Diagnosis}} ExpectedMember */
/** @typedef {{key: string, operator: "In" | "NotIn" | "Exists" | "DoesNotExist", values?: string[]}} Requirement */
/**
 * @typedef {Diagnosis & {name: string, revision: number, clusters: number, updated: number, wave: string,
 *   waves: {name: string, picks?: Requirement[]}[]}} Template
 */
/** @typedef {{of: string, used: number, limit: number | null, bytes?: boolean}} Use */
/** @typedef {Diagnosis & {name: string, uses: Use[]}} Tenant */
/** @typedef {Diagnosis & {everySeconds: number, copied: string | null, conditions: Condition[]}} Backups */
/** @typedef {{of: string, name: string, cause: string, size: number, time: string | null}} Snapshot */
/** @typedef {{whole: boolean, namespaces: string[], missing: string, admin: boolean, viewsSite: boolean, acts: boolean}} Scope */
/**
 * @typedef {{about: string, subject: string, warning: boolean, reason: string, message: string, count: number,
 *   time: string | null}} SiteEvent
 */
/**
 * @template View
 * @typedef {Record<string, View | null>} Changes
 */
/**
 * @typedef {{title: string, age: number, life: number, loaded: boolean, trouble: string, forbidden: string[], scope: Scope,
 *   changes: {hosts?: Changes<Host>, clusters?: Changes<Cluster>, hues?: Changes<number>, apps?: Changes<App>, pools?: Changes<Pool>,
 *   members?: Changes<Member>, storeMembers?: Changes<ExpectedMember>, seenMembers?: Changes<ExpectedMember>,
 *   templates?: Changes<Template>, tenants?: Changes<Tenant>, backups?: Changes<Backups>, snapshots?: Changes<Snapshot>,
 *   newestBackup?: Changes<string>, events?: Changes<SiteEvent>}}} Message
 */

export {};
