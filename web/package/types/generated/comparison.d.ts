export const binary: string;
