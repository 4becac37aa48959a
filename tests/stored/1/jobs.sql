-- Our tables in format 1. DBOS migrates its own.
CREATE TABLE adk_exec_batches (
	id TEXT NOT NULL,
	name TEXT NOT NULL,
	job JSON NOT NULL,
	inputs_digest TEXT NOT NULL,
	out TEXT,
	concurrency INTEGER NOT NULL,
	max_cost FLOAT,
	state TEXT NOT NULL,
	round INTEGER NOT NULL,
	total INTEGER NOT NULL,
	active INTEGER NOT NULL,
	ok INTEGER NOT NULL,
	failed INTEGER NOT NULL,
	cost FLOAT NOT NULL,
	created FLOAT NOT NULL,
	PRIMARY KEY (id),
	UNIQUE (name)
);
INSERT INTO "adk_exec_batches" VALUES('988d057d1a59ebe6','tickets','{"backend": "codex", "input_schema": {}, "run_dir": "/home/ada/project", "model": "gpt-5.4"}','e5d5f7c1d225fd6b13623ebb1b5b9d075c705659f81868b1e37005a0923b0346',NULL,4,NULL,'finished',1,1,0,1,0,0.0031,1.79823785872299671175e+09);
CREATE TABLE adk_exec_cron_executions (
	job TEXT NOT NULL,
	number INTEGER NOT NULL,
	status TEXT NOT NULL,
	is_killed BOOLEAN NOT NULL,
	worker TEXT,
	starts INTEGER NOT NULL,
	started FLOAT,
	ended FLOAT,
	exit_code INTEGER,
	final_message TEXT,
	output_json TEXT,
	error TEXT,
	error_kind TEXT,
	branch TEXT,
	log TEXT,
	usage JSON,
	PRIMARY KEY (job, number)
);
INSERT INTO "adk_exec_cron_executions" VALUES('d3e300a1494effe8',1,'ok',0,'host-4622-51b96a8e',1,1.79823786175299429887e+09,1.79823786183901286129e+09,0,'{"output": "Hi"}',NULL,NULL,NULL,NULL,'{"output": "Hi"}
','{"agent": "codex", "provider": "openai", "model": "gpt-5.4", "inputTokens": 600, "cacheReadTokens": 400, "cacheWriteTokens": 0, "outputTokens": 100, "reasoningOutputTokens": 0, "totalTokens": 1100, "usageStatus": "reported", "cost": {"input": 0.0015, "cacheRead": 0.0001, "cacheWrite": 0.0, "output": 0.0015, "total": 0.0031}, "costBasis": "api-list-price-estimate", "billing": {"attempts": [{"route": "native", "usage": {"agent": "codex", "provider": "openai", "model": "gpt-5.4", "inputTokens": 600, "cacheReadTokens": 400, "cacheWriteTokens": 0, "outputTokens": 100, "reasoningOutputTokens": 0, "totalTokens": 1100, "usageStatus": "reported", "cost": {"input": 0.0015, "cacheRead": 0.0001, "cacheWrite": 0.0, "output": 0.0015, "total": 0.0031}, "costBasis": "api-list-price-estimate"}}]}}');
CREATE TABLE adk_exec_cron_jobs (
	id TEXT NOT NULL,
	scope TEXT NOT NULL,
	name TEXT NOT NULL,
	options JSON NOT NULL,
	task JSON NOT NULL,
	timing JSON NOT NULL,
	state TEXT NOT NULL,
	due FLOAT,
	tick_id TEXT,
	ticks INTEGER NOT NULL,
	newest INTEGER NOT NULL,
	is_pending BOOLEAN NOT NULL,
	PRIMARY KEY (id),
	UNIQUE (scope, name)
);
INSERT INTO "adk_exec_cron_jobs" VALUES('d3e300a1494effe8','','inbox','{"backend": "codex", "run_dir": "/home/ada/project", "model": "gpt-5.4"}','{"is_typed": false, "text": "Sort the inbox", "input_json": null, "prompt_file": null, "logs_trace": false, "logs_debug": false, "logs_usage": false}','{"every": 1, "schedule": null, "zone": null}','paused',NULL,NULL,2,1,0);
CREATE TABLE adk_exec_facts (
	name TEXT NOT NULL,
	value TEXT NOT NULL,
	PRIMARY KEY (name)
);
CREATE TABLE adk_exec_items (
	batch TEXT NOT NULL,
	position INTEGER NOT NULL,
	input TEXT NOT NULL,
	status TEXT NOT NULL,
	job_id TEXT,
	worker TEXT,
	starts INTEGER NOT NULL,
	output TEXT,
	error JSON,
	usage JSON,
	branch TEXT,
	PRIMARY KEY (batch, position)
);
INSERT INTO "adk_exec_items" VALUES('988d057d1a59ebe6',0,'{"n": 1}','ok','item/988d057d1a59ebe6/000000000/1','host-4622-51b96a8e',1,'{"output": "Hi"}',NULL,'{"agent": "codex", "provider": "openai", "model": "gpt-5.4", "inputTokens": 600, "cacheReadTokens": 400, "cacheWriteTokens": 0, "outputTokens": 100, "reasoningOutputTokens": 0, "totalTokens": 1100, "usageStatus": "reported", "cost": {"input": 0.0015, "cacheRead": 0.0001, "cacheWrite": 0.0, "output": 0.0015, "total": 0.0031}, "costBasis": "api-list-price-estimate", "billing": {"attempts": [{"route": "native", "usage": {"agent": "codex", "provider": "openai", "model": "gpt-5.4", "inputTokens": 600, "cacheReadTokens": 400, "cacheWriteTokens": 0, "outputTokens": 100, "reasoningOutputTokens": 0, "totalTokens": 1100, "usageStatus": "reported", "cost": {"input": 0.0015, "cacheRead": 0.0001, "cacheWrite": 0.0, "output": 0.0015, "total": 0.0031}, "costBasis": "api-list-price-estimate"}}]}}',NULL);
CREATE TABLE adk_exec_messages (
	id TEXT NOT NULL,
	run TEXT NOT NULL,
	node TEXT NOT NULL,
	number INTEGER NOT NULL,
	sender TEXT,
	prompt TEXT NOT NULL,
	state TEXT NOT NULL,
	worker TEXT,
	starts INTEGER NOT NULL,
	host TEXT,
	pid INTEGER,
	expires FLOAT,
	reply TEXT,
	error JSON,
	usage JSON,
	PRIMARY KEY (id)
);
INSERT INTO "adk_exec_messages" VALUES('8ce17d0790d1c4ba','auth','orchestrator',1,NULL,'Build auth','done',NULL,0,'host',4614,1.79823789188600516317e+09,'{"output": "Hi"}','null','{"agent": "codex", "provider": "openai", "model": "gpt-5.4", "inputTokens": 600, "cacheReadTokens": 400, "cacheWriteTokens": 0, "outputTokens": 100, "reasoningOutputTokens": 0, "totalTokens": 1100, "usageStatus": "reported", "cost": {"input": 0.0015, "cacheRead": 0.0001, "cacheWrite": 0.0, "output": 0.0015, "total": 0.0031}, "costBasis": "api-list-price-estimate", "billing": {"attempts": [{"route": "native", "usage": {"agent": "codex", "provider": "openai", "model": "gpt-5.4", "inputTokens": 600, "cacheReadTokens": 400, "cacheWriteTokens": 0, "outputTokens": 100, "reasoningOutputTokens": 0, "totalTokens": 1100, "usageStatus": "reported", "cost": {"input": 0.0015, "cacheRead": 0.0001, "cacheWrite": 0.0, "output": 0.0015, "total": 0.0031}, "costBasis": "api-list-price-estimate"}}]}}');
INSERT INTO "adk_exec_messages" VALUES('2510e3ee79e99299','auth','worker',1,NULL,'Add refresh','done','host-4622-51b96a8e',1,NULL,NULL,NULL,'{"output": "Hi"}','null','{"agent": "codex", "provider": "openai", "model": null, "inputTokens": 600, "cacheReadTokens": 400, "cacheWriteTokens": 0, "outputTokens": 100, "reasoningOutputTokens": 0, "totalTokens": 1100, "usageStatus": "reported", "cost": null, "costBasis": null, "billing": {"attempts": [{"route": "native", "usage": {"agent": "codex", "provider": "openai", "model": null, "inputTokens": 600, "cacheReadTokens": 400, "cacheWriteTokens": 0, "outputTokens": 100, "reasoningOutputTokens": 0, "totalTokens": 1100, "usageStatus": "reported", "cost": null, "costBasis": null}}]}}');
CREATE TABLE adk_exec_nodes (
	run TEXT NOT NULL,
	name TEXT NOT NULL,
	position INTEGER NOT NULL,
	lead TEXT,
	leads BOOLEAN NOT NULL,
	job JSON NOT NULL,
	coordination TEXT NOT NULL,
	status TEXT NOT NULL,
	session TEXT,
	received INTEGER NOT NULL,
	last_message TEXT,
	tokens BIGINT NOT NULL,
	cost FLOAT NOT NULL,
	log TEXT,
	updated FLOAT NOT NULL,
	PRIMARY KEY (run, name)
);
INSERT INTO "adk_exec_nodes" VALUES('auth','orchestrator',0,NULL,1,'{"backend": "codex", "run_dir": "/home/ada/project", "model": "gpt-5.4", "role": "orchestrator", "allow": "edit"}','session','idle','e881f9f6-4460-4ba7-a7cf-550dbba28382',1,'{"output": "Hi"}',1100,0.0031,'/home/ada/.adk-exec/teams/auth/orchestrator.log',1.7982378620209872723e+09);
INSERT INTO "adk_exec_nodes" VALUES('auth','worker',1,'orchestrator',0,'{"backend": "codex", "run_dir": "/home/ada/project", "role": "worker", "allow": "edit", "distrust_repository": true}','session','idle','a764a25f-b558-4e97-bb43-fa481f566629',1,'{"output": "Hi"}',1100,0.0,'/home/ada/.adk-exec/teams/auth/worker.log',1.79823786217101669318e+09);
CREATE TABLE adk_exec_workers (
	id TEXT NOT NULL,
	host TEXT NOT NULL,
	pid INTEGER NOT NULL,
	slots INTEGER NOT NULL,
	is_seated BOOLEAN NOT NULL,
	expires FLOAT NOT NULL,
	PRIMARY KEY (id)
);
CREATE INDEX adk_exec_items_by_status ON adk_exec_items (batch, status, position);
CREATE UNIQUE INDEX adk_exec_messages_by_node ON adk_exec_messages (run, node, number);
