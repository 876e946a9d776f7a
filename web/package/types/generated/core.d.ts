export const source: string;
export const binary: string;
