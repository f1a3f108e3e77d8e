// What the console sends. views.go and site.go have the same types.

/** @typedef {"fine" | "busy" | "warning" | "blocked"} Level */
/** @typedef {{level: Level, state: string, cause?: string, next?: string}} Diagnosis */
/** @typedef {{type: string, status: string, level: Level, reason: string, message?: string, since: string | null}} Condition */
/** @typedef {{label: string, values: string[]}} Fact */
/** @typedef {{name: string, wanted: number, ready: number, standby: number}} Group */
/**
 * @typedef {Diagnosis & {name: string, labels?: Record<string, string>, address?: string, cluster?: string, group?: string,
 *   facts: Fact[], conditions: Condition[]}} Host
 */
/**
 * @typedef {Diagnosis & {key: string, namespace: string, name: string, labels?: Record<string, string>, uid: string,
 *   created: string | null, version: string, groups: Group[], endpoints: Fact[], conditions: Condition[]}} Cluster
 */
/** @typedef {Diagnosis & {name: string, uid: string, cluster: string, wanted: number, ready: number, endpoints?: string[]}} App */
/** @typedef {{family: string, used: number, free: string}} Usage */
/** @typedef {Diagnosis & {name: string, use: string, ranges?: string[], usage?: Usage[]}} Pool */
/** @typedef {{name: string, address: string, leader: boolean, clusters: number}} Member */
/**
 * @typedef {{about: string, subject: string, warning: boolean, reason: string, message: string, count: number,
 *   time: string | null}} SiteEvent
 */
/**
 * @template View
 * @typedef {Record<string, View | null>} Changes
 */
/**
 * @typedef {{title: string, loaded: boolean, trouble: string, forbidden: string[], changes: {hosts?: Changes<Host>,
 *   clusters?: Changes<Cluster>, apps?: Changes<App>, pools?: Changes<Pool>, members?: Changes<Member>,
 *   events?: Changes<SiteEvent>}}} Message
 */

export {};
