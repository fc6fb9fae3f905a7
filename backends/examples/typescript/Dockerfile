FROM node:24-slim
WORKDIR /app
COPY package*.json ./
RUN npm install --omit=dev
COPY . .
USER 65532:65532
ENV HOST=0.0.0.0
CMD ["node", "server.ts"]
