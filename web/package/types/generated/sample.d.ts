export const png: string;
