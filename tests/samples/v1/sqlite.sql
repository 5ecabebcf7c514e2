BEGIN TRANSACTION;
CREATE TABLE debates (
            id TEXT PRIMARY KEY, thread TEXT, card TEXT NOT NULL, busy INTEGER NOT NULL,
            epoch INTEGER NOT NULL DEFAULT 0);
INSERT INTO "debates" VALUES('2026-12-25-001','discord:2:3','{"v":1,"title":"자전거로 배달할까요?","agents":["facilitator","devil"],"phase":"ended","reason":"user","turns":1,"platform":"discord","created_at":"2026-12-25T09:00:00Z","updated_at":"2026-12-25T09:00:33Z","busy":false}',0,0);
CREATE TABLE events (
            debate TEXT NOT NULL, position INTEGER NOT NULL, key TEXT, record TEXT NOT NULL,
            PRIMARY KEY (debate, position), UNIQUE (debate, key));
INSERT INTO "events" VALUES('2026-12-25-001',1,NULL,'{"v":1,"at":"2026-12-25T09:00:00Z","type":"debate_opened","topic":"자전거로 배달할까요?","crew":[{"id":"facilitator","name":"Facilitator","emoji":"🎯","color":"#D9569B","text":"# Facilitator\nemoji: 🎯\n\n## Role\nArgues.","role":"Argues.","interests":"","provider":null,"model":null},{"id":"devil","name":"Devil''s Advocate","emoji":"😈","color":"#7F86E8","text":"# Devil''s Advocate\nemoji: 😈\n\n## Role\nArgues.","role":"Argues.","interests":"","provider":null,"model":null}],"rules":{"max_turns":10,"opening":true,"language":null},"opener":{"id":"U1","name":"Mina"},"thread":{"platform":"discord","workspace":"1","channel":"2","id":"3"}}');
INSERT INTO "events" VALUES('2026-12-25-001',2,NULL,'{"v":1,"at":"2026-12-25T09:00:01Z","type":"speech_started","speaker":"devil","kind":"opening","bids":[],"heard":0}');
INSERT INTO "events" VALUES('2026-12-25-001',3,NULL,'{"v":1,"at":"2026-12-25T09:00:02Z","type":"speech_posted","post_ids":["10"]}');
INSERT INTO "events" VALUES('2026-12-25-001',4,NULL,'{"v":1,"at":"2026-12-25T09:00:03Z","type":"human_replied","message_id":"m0","author":{"id":"U1","name":"Mina"},"text":"Budget is 730 euros.","addressee":null,"manner":"reply"}');
INSERT INTO "events" VALUES('2026-12-25-001',5,NULL,'{"v":1,"at":"2026-12-25T09:00:04Z","type":"speech_finished","text":"Rain will","interrupted":true,"by_code":false}');
INSERT INTO "events" VALUES('2026-12-25-001',6,NULL,'{"v":1,"at":"2026-12-25T09:00:05Z","type":"shown","post_ids":["10"]}');
INSERT INTO "events" VALUES('2026-12-25-001',7,NULL,'{"v":1,"at":"2026-12-25T09:00:06Z","type":"shown","post_ids":[]}');
INSERT INTO "events" VALUES('2026-12-25-001',8,NULL,'{"v":1,"at":"2026-12-25T09:00:07Z","type":"agent_joined","agent":{"id":"pm","name":"Product Manager","emoji":"📋","color":"#7F86E8","text":"# Product Manager\nemoji: 📋\n\n## Role\nArgues.","role":"Argues.","interests":"","provider":null,"model":null}}');
INSERT INTO "events" VALUES('2026-12-25-001',9,NULL,'{"v":1,"at":"2026-12-25T09:00:08Z","type":"shown","post_ids":["11"]}');
INSERT INTO "events" VALUES('2026-12-25-001',10,NULL,'{"v":1,"at":"2026-12-25T09:00:09Z","type":"human_inquired"}');
INSERT INTO "events" VALUES('2026-12-25-001',11,NULL,'{"v":1,"at":"2026-12-25T09:00:10Z","type":"speech_started","speaker":"pm","kind":"turn","bids":[{"agent":"pm","score":70,"point":"Try one street","move":"propose"},{"agent":"facilitator","score":5,"point":"","move":"pass"}],"heard":0}');
INSERT INTO "events" VALUES('2026-12-25-001',12,NULL,'{"v":1,"at":"2026-12-25T09:00:11Z","type":"speech_retracted"}');
INSERT INTO "events" VALUES('2026-12-25-001',13,NULL,'{"v":1,"at":"2026-12-25T09:00:12Z","type":"shown","post_ids":[]}');
INSERT INTO "events" VALUES('2026-12-25-001',14,NULL,'{"v":1,"at":"2026-12-25T09:00:13Z","type":"agents_failed","agents":["devil"],"stage":"bid","fault":{"cause":"timeout","model":"openai:m","detail":"","key_setting":"","waited_s":30.0}}');
INSERT INTO "events" VALUES('2026-12-25-001',15,NULL,'{"v":1,"at":"2026-12-25T09:00:14Z","type":"shown","post_ids":["12"]}');
INSERT INTO "events" VALUES('2026-12-25-001',16,NULL,'{"v":1,"at":"2026-12-25T09:00:15Z","type":"tokens_spent","calls":[{"model":"openai:m","input_tokens":900,"output_tokens":50,"cached_tokens":100,"estimated":false}]}');
INSERT INTO "events" VALUES('2026-12-25-001',17,NULL,'{"v":1,"at":"2026-12-25T09:00:16Z","type":"speech_started","speaker":"pm","kind":"turn","bids":[{"agent":"pm","score":70,"point":"Try one street","move":"propose"},{"agent":"facilitator","score":5,"point":"","move":"pass"}],"heard":0}');
INSERT INTO "events" VALUES('2026-12-25-001',18,NULL,'{"v":1,"at":"2026-12-25T09:00:17Z","type":"speech_finished","text":"Try one street.","interrupted":false,"by_code":false}');
INSERT INTO "events" VALUES('2026-12-25-001',19,NULL,'{"v":1,"at":"2026-12-25T09:00:18Z","type":"shown","post_ids":["13"]}');
INSERT INTO "events" VALUES('2026-12-25-001',20,NULL,'{"v":1,"at":"2026-12-25T09:00:19Z","type":"debate_paused","reason":"facilitator","bids":[],"detail":"Settled.","fault":null}');
INSERT INTO "events" VALUES('2026-12-25-001',21,NULL,'{"v":1,"at":"2026-12-25T09:00:20Z","type":"shown","post_ids":["14"]}');
INSERT INTO "events" VALUES('2026-12-25-001',22,NULL,'{"v":1,"at":"2026-12-25T09:00:21Z","type":"continue_requested"}');
INSERT INTO "events" VALUES('2026-12-25-001',23,NULL,'{"v":1,"at":"2026-12-25T09:00:22Z","type":"agent_left","agent":{"id":"pm","name":"Product Manager","emoji":"📋","color":"#7F86E8","text":"# Product Manager\nemoji: 📋\n\n## Role\nArgues.","role":"Argues.","interests":"","provider":null,"model":null}}');
INSERT INTO "events" VALUES('2026-12-25-001',24,NULL,'{"v":1,"at":"2026-12-25T09:00:23Z","type":"shown","post_ids":["15"]}');
INSERT INTO "events" VALUES('2026-12-25-001',25,NULL,'{"v":1,"at":"2026-12-25T09:00:24Z","type":"talk_ran_out","bids":[{"agent":"facilitator","score":5,"point":"","move":"pass"}]}');
INSERT INTO "events" VALUES('2026-12-25-001',26,NULL,'{"v":1,"at":"2026-12-25T09:00:25Z","type":"shown","post_ids":[]}');
INSERT INTO "events" VALUES('2026-12-25-001',27,NULL,'{"v":1,"at":"2026-12-25T09:00:26Z","type":"pause_requested"}');
INSERT INTO "events" VALUES('2026-12-25-001',28,NULL,'{"v":1,"at":"2026-12-25T09:00:27Z","type":"shown","post_ids":["16"]}');
INSERT INTO "events" VALUES('2026-12-25-001',29,NULL,'{"v":1,"at":"2026-12-25T09:00:28Z","type":"end_requested","reason":"user"}');
INSERT INTO "events" VALUES('2026-12-25-001',30,NULL,'{"v":1,"at":"2026-12-25T09:00:29Z","type":"speech_started","speaker":"facilitator","kind":"summary","bids":[],"heard":3}');
INSERT INTO "events" VALUES('2026-12-25-001',31,NULL,'{"v":1,"at":"2026-12-25T09:00:30Z","type":"speech_finished","text":"One street, within 730 euros.","interrupted":false,"by_code":false}');
INSERT INTO "events" VALUES('2026-12-25-001',32,NULL,'{"v":1,"at":"2026-12-25T09:00:31Z","type":"shown","post_ids":["17"]}');
INSERT INTO "events" VALUES('2026-12-25-001',33,NULL,'{"v":1,"at":"2026-12-25T09:00:32Z","type":"debate_ended","reason":"user","summed_up":true}');
INSERT INTO "events" VALUES('2026-12-25-001',34,NULL,'{"v":1,"at":"2026-12-25T09:00:33Z","type":"shown","post_ids":["18"]}');
CREATE TABLE serials (day TEXT PRIMARY KEY, last INTEGER NOT NULL);
INSERT INTO "serials" VALUES('2026-12-25',1);
CREATE INDEX debates_by_thread ON debates (thread);
COMMIT;
PRAGMA user_version = 1;
