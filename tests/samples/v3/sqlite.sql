BEGIN TRANSACTION;
CREATE TABLE debates (
            id TEXT PRIMARY KEY, thread TEXT, card TEXT NOT NULL, busy INTEGER NOT NULL,
            epoch INTEGER NOT NULL DEFAULT 0);
INSERT INTO "debates" VALUES('2026-12-26-001','slack:C1:1.0','{"v":3,"title":"자전거로 배달할까요?","agents":["facilitator","devil","pm"],"phase":"ended","reason":"user","turns":2,"platform":"slack","created_at":"2026-12-26T09:00:00Z","updated_at":"2026-12-26T09:00:27Z","busy":false,"opener":"U1"}',0,1);
CREATE TABLE events (
            debate TEXT NOT NULL, position INTEGER NOT NULL, key TEXT, record TEXT NOT NULL,
            PRIMARY KEY (debate, position), UNIQUE (debate, key));
INSERT INTO "events" VALUES('2026-12-26-001',1,NULL,'{"v":3,"at":"2026-12-26T09:00:00Z","type":"debate_opened","topic":"자전거로 배달할까요?","crew":[{"id":"facilitator","name":"Facilitator","emoji":"🎯","color":"#4A90D9","text":"# Facilitator","role":"Facilitator","interests":"","provider":null,"model":null},{"id":"devil","name":"Devil''s Advocate","emoji":"😈","color":"#4A90D9","text":"# Devil''s Advocate","role":"Devil''s Advocate","interests":"","provider":null,"model":null},{"id":"pm","name":"Product Manager","emoji":"📋","color":"#4A90D9","text":"# Product Manager","role":"Product Manager","interests":"","provider":null,"model":null}],"rules":{"max_turns":10,"opening":false,"language":null},"opener":{"id":"U1","name":"Mina"},"thread":{"platform":"slack","workspace":"T1","channel":"C1","id":"1.0"},"first_post_id":"","documents":[]}');
INSERT INTO "events" VALUES('2026-12-26-001',2,'m1','{"v":3,"at":"2026-12-26T09:00:01Z","type":"human_replied","message_id":"m1","author":{"id":"U1","name":"Mina"},"text":"I love bicycles. Budget is 730 euros.","addressee":null,"manner":"reply","documents":[],"read":"first","piped":false,"reading":null}');
INSERT INTO "events" VALUES('2026-12-26-001',3,NULL,'{"v":3,"at":"2026-12-26T09:00:02Z","type":"reply_read","message_id":"m1","addressee":"devil","reading":{"intent":"input","constraints":[[17,37]],"preferences":[[0,16]]}}');
INSERT INTO "events" VALUES('2026-12-26-001',4,NULL,'{"v":3,"at":"2026-12-26T09:00:03Z","type":"rate_limited","model":"test:model","wait_s":35.0}');
INSERT INTO "events" VALUES('2026-12-26-001',5,NULL,'{"v":3,"at":"2026-12-26T09:00:04Z","type":"options_seeded","options":["Pilot one street","Buy a van"]}');
INSERT INTO "events" VALUES('2026-12-26-001',6,NULL,'{"v":3,"at":"2026-12-26T09:00:05Z","type":"shown","post_ids":[]}');
INSERT INTO "events" VALUES('2026-12-26-001',7,NULL,'{"v":3,"at":"2026-12-26T09:00:06Z","type":"shown","post_ids":[]}');
INSERT INTO "events" VALUES('2026-12-26-001',8,NULL,'{"v":3,"at":"2026-12-26T09:00:07Z","bids":[],"type":"speech_started","speaker":"devil","kind":"turn","heard":1}');
INSERT INTO "events" VALUES('2026-12-26-001',9,NULL,'{"v":3,"at":"2026-12-26T09:00:08Z","type":"speech_finished","text":"It rains 200 days a year. How far is it?","interrupted":false,"by_code":false}');
INSERT INTO "events" VALUES('2026-12-26-001',10,NULL,'{"v":3,"at":"2026-12-26T09:00:09Z","type":"shown","post_ids":[]}');
INSERT INTO "events" VALUES('2026-12-26-001',11,NULL,'{"v":3,"at":"2026-12-26T09:00:10Z","type":"ledger_updated","through":2,"speeches":[{"number":2,"agent":"devil","name":"Devil''s Advocate","favours":"Buy a van","discusses":[],"objection":"It rains 200 days a year.","target":"Pilot one street","question":"How far is it?","guesses":["200 days a year"],"repeats":false}],"withdrawn_objections":[],"answered_questions":[],"corrected_guesses":[]}');
INSERT INTO "events" VALUES('2026-12-26-001',12,'m2','{"v":3,"at":"2026-12-26T09:00:11Z","type":"human_replied","message_id":"m2","author":{"id":"U1","name":"Mina"},"text":"lol","addressee":null,"manner":"reply","documents":[],"read":"first","piped":false,"reading":null}');
INSERT INTO "events" VALUES('2026-12-26-001',13,NULL,'{"v":3,"at":"2026-12-26T09:00:12Z","type":"reply_read","message_id":"m2","addressee":null,"reading":{"intent":"chatter","constraints":[],"preferences":[]}}');
INSERT INTO "events" VALUES('2026-12-26-001',14,NULL,'{"v":3,"at":"2026-12-26T09:00:13Z","type":"shown","post_ids":[]}');
INSERT INTO "events" VALUES('2026-12-26-001',15,NULL,'{"v":3,"at":"2026-12-26T09:00:14Z","bids":[{"agent":"pm","score":70,"point":"Start small","move":"build","withdraws":0},{"agent":"devil","score":5,"point":"","move":"build","withdraws":0}],"type":"speech_started","speaker":"pm","kind":"turn","heard":3}');
INSERT INTO "events" VALUES('2026-12-26-001',16,NULL,'{"v":3,"at":"2026-12-26T09:00:15Z","type":"speech_finished","text":"Try one street.","interrupted":false,"by_code":false}');
INSERT INTO "events" VALUES('2026-12-26-001',17,NULL,'{"v":3,"at":"2026-12-26T09:00:16Z","type":"shown","post_ids":[]}');
INSERT INTO "events" VALUES('2026-12-26-001',18,'m3','{"v":3,"at":"2026-12-26T09:00:17Z","type":"human_replied","message_id":"m3","author":{"id":"U1","name":"Mina"},"text":"ok wrap it up","addressee":null,"manner":"reply","documents":[],"read":"first","piped":false,"reading":null}');
INSERT INTO "events" VALUES('2026-12-26-001',19,NULL,'{"v":3,"at":"2026-12-26T09:00:18Z","type":"reply_read","message_id":"m3","addressee":null,"reading":{"intent":"end","constraints":[],"preferences":[]}}');
INSERT INTO "events" VALUES('2026-12-26-001',20,NULL,'{"v":3,"at":"2026-12-26T09:00:19Z","type":"shown","post_ids":[]}');
INSERT INTO "events" VALUES('2026-12-26-001',21,NULL,'{"v":3,"at":"2026-12-26T09:00:20Z","bids":[],"type":"speech_started","speaker":"facilitator","kind":"summary","heard":5}');
INSERT INTO "events" VALUES('2026-12-26-001',22,NULL,'{"v":3,"at":"2026-12-26T09:00:21Z","type":"speech_finished","text":"Try it.","interrupted":false,"by_code":false}');
INSERT INTO "events" VALUES('2026-12-26-001',23,NULL,'{"v":3,"at":"2026-12-26T09:00:22Z","type":"shown","post_ids":[]}');
INSERT INTO "events" VALUES('2026-12-26-001',24,NULL,'{"v":3,"at":"2026-12-26T09:00:23Z","type":"tokens_spent","calls":[{"model":"test:model","input_tokens":900,"output_tokens":50,"cached_tokens":0,"estimated":false}]}');
INSERT INTO "events" VALUES('2026-12-26-001',25,NULL,'{"v":3,"at":"2026-12-26T09:00:24Z","type":"decision_recorded","decision":{"criteria":[{"name":"Cost","weight":25.0,"best":"","first_weight":null},{"name":"Reach","weight":25.0,"best":"","first_weight":null},{"name":"Speed","weight":20.0,"best":"","first_weight":null},{"name":"Risk","weight":15.0,"best":"","first_weight":null},{"name":"Time to market","weight":10.0,"best":"","first_weight":null},{"name":"Fun","weight":5.0,"best":"","first_weight":null}],"options":[{"name":"Pilot one street","pros":[],"cons":[]},{"name":"Buy a van","pros":[],"cons":[]},{"name":"Do nothing","pros":[],"cons":[]}],"sheets":[{"agent":"agent1","name":"Agent 1","scores":[[9.0,8.0,8.0,5.0,9.0,5.0],[3.0,10.0,9.0,6.0,6.0,4.0],[10.0,1.0,1.0,9.0,10.0,0.0]],"remarks":[]}],"missing":[],"objections":[{"name":"Devil''s Advocate","text":"It rains 200 days a year.","against":["Pilot one street"]}],"guesses":[{"name":"Devil''s Advocate","text":"200 days a year"}],"written_for":0,"outlook":null,"challenge":null},"gap":null,"heard":null}');
INSERT INTO "events" VALUES('2026-12-26-001',26,NULL,'{"v":3,"at":"2026-12-26T09:00:25Z","type":"debate_ended","reason":"user","summed_up":true}');
INSERT INTO "events" VALUES('2026-12-26-001',27,NULL,'{"v":3,"at":"2026-12-26T09:00:26Z","type":"shown","post_ids":[]}');
INSERT INTO "events" VALUES('2026-12-26-001',28,NULL,'{"v":3,"at":"2026-12-26T09:00:27Z","type":"shown","post_ids":[]}');
CREATE TABLE serials (day TEXT PRIMARY KEY, last INTEGER NOT NULL);
INSERT INTO "serials" VALUES('2026-12-26',1);
CREATE TABLE tallies (
            key TEXT PRIMARY KEY, amount INTEGER NOT NULL, expires REAL NOT NULL);
CREATE INDEX debates_by_thread ON debates (thread);
COMMIT;
PRAGMA user_version = 2;
