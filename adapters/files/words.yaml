# The words that exports use, in many languages. Case, accents and punctuation do not count.

# A header or a cell must be one of these words.
whole:
  time: >-
    time timestamp datetime date timestring t_stamp ts localtime zeit uhrzeit zeitstempel datum datumzeit datumuhrzeit
    время дата датавремя датаивремя меткавремени 时间 日期 日期时间 时间戳 時間 日時 時刻 hour heure horodatage dateheure
    fecha hora fechahora data ora czas čas tijd tid aika aeg kuupäev kell tarih saat час stunde zaman dato klokkeslett
    klockslag kellonaika päivämäärä pvm kellaaeg idő időpont godzina vrijeme laiks laikas waktu tanggal jam ώρα
    ημερομηνία 시간 날짜 일시 시각 日付 時間戳 thờigian ngày giờ เวลา วันที่ الوقت التاريخ זמן תאריך
  year: year yyyy yy yr jahr год 年
  month: month mo mm monat месяц 月
  day: day dy dd tag день 日
  hour: hour hh hr stunde час 时
  minute: minute min mm mn минута 分
  second: second sec ss sekunde секунда 秒
  milliseconds: millitm ms msec millis millisecond milliseconds millisekunden мс 毫秒
  zone: timezone tz utcoffset gmtoffset zeitzone
  counted_time: t tmin tsec seconds minutes hours secs mins xvalue tiempo tempo temps
  tag: >-
    tag tagname tagpath varname variable variablename name point pointname path datasource item itemid signal sensor
    channel parameter nodeid pen analyte component test analysis variablenname messstelle kanal merkmal тег имятега имя
    переменная параметр сигнал показатель 变量 变量名 变量名称 标签 标签名 位号 点名 测点 名称 项目 タグ tagid loggingtag
    valuename componentname testname parametername analysisname series metric field entityid etiqueta variabile
    parametro paramètre zmienna etiket değişken naam 태그 항목 項目 topic
  value: >-
    value varvalue val valuey floatvalue realvalue reading result pv wert messwert ergebnis значение результат 值 数值
    变量值 结果 値 valeur valor valore wartość hodnota waarde değer värde verdi arvo érték значення 값 resultado résultat
    risultato wynik payload
  unit: >-
    unit units uom engunits engineeringunits eu einheit единица единицы едизм 单位 単位 unité unidad unitofmeasure
    engunit unitname unitofmeasurement unitsofmeasure resultunit resultunits
    maßeinheit unità unidade jednostka jednotka eenheid birim enhet 단위
  sensor: >-
    sensor sensorid sensorname sensorno device deviceid devicename deveui entity entityid logger loggerid probeid node
    nodeid channel channelid serial serialno serialnumber mac topic gerät fühler датчик 传感器 设备 host station
    stationid
  # These name a row's sensor only if the readings show it.
  may_be_sensor: >-
    ch chan probe sonde location room place site position ort raum standort id zone tray shelf deck depth address addr
    module point bin silo thermocouple name unit machine mote kiln oven chamber ip asset
  material: material материал 物料
  batch: batch batchid batchno batchnumber chargennummer chargennr charge партия 批次 批号
  lot: lot lotid lotno lotnumber los лот
  # These are the material only over words, since over numbers they may be a temperature.
  product_name: >-
    product productname producttype materialname materialtype crop commodity graintype variety produkt produktname sorte
    grain species cultivar holzart fruchtart produit producto prodotto produto продукт культура 产品 品种 品種
  product_code: productcode productid productno materialcode materialid materialno materialnummer
  dryer: dryer drier trockner сушилка 干燥机 烘干机
  line: line linie линия 产线 equipment
  sampling_point: >-
    samplepoint samplingpoint samplelocation location place probenahmestelle entnahmestelle probenort ort местоотбора
    точкаотбора 取样点 采样点 取样位置
  # These name a lab's sampling point only if the results show it.
  may_be_point: sample samplename sampletype description point position source stage stream probe
  basis: basis moisturebasis resultbasis bezug
  totals: total totals sum average avg mean min minimum max maximum summe mittelwert итого среднее 合计 平均 合計
  not_measured: >-
    sp setpoint set soll sollwert уставка задание 设定 设定值 target limit alarm max maximum minimum
    sollw sv op deviation stddev stdev
  # These alone tell that a column holds quality codes.
  verdicts: good bad uncertain invalid valid gut schlecht gültig ungültig
  authorised: authorised authorized isauthorised isauthorized approved isapproved released freigegeben
  withdrawn: cancelled canceled iscancelled voided deleted isdeleted storniert
  lab_state: state resultstate samplestate reviewstate approval authorisation authorization
  # As in "Sample status".
  whole_row: sample result test approval review authorisation authorization lims lab proben
  # As in "Sensor status", where no column has that name.
  any_reading: sensor signal reading measurement value tag point pv messwert
  negation: no n false f 0 nein falsch нет
  switched_on: true on yes open running run wahr ein истина вкл
  switched_off: false off no closed stopped stop falsch aus ложь выкл
  # Where a unit may stand, these are none.
  no_unit: none na null unitless dimensionless arb unit units raw smp out ein aus top mid low pv sp wet dry

# A header or a cell must contain one of these.
part:
  time: time date stamp zeit datum врем дата 时间 日期 時間 日時 時刻 heure fecha hora czas epoch unix utc
  clock: time zeit врем 时间 時間 時刻 heure hora
  zone: zone tz пояс 时区
  elapsed: elapsed duration runtime laufzeit dauer длительн продолжительн 经过时间 経過時間 durée duración
  sampled: sampl measured sourcetime observ taken collect drawn probe entnahme отбор проб 取样 采样 採取 prélèv muestr
  reported: >-
    report result released approved authori completed analys analyz entered tested available gemeldet ergebnis freigabe
    befund результат выдач анализ готов 报告 结果 化验时间 résultat resultado
  authorisation: authori approv releas freigabe
  value: value result entry wert ergebnis значени результат 值 结果
  validity: valid good gültig достоверн 有效
  invalidity: questionable invalid ungültig недостоверн 无效 error fehler
  good: >-
    good ok valid true yes normal gut gültig wahr ja хорош норм достоверн истина да 好 良好 正常 有效 bon buen buon boa
    bom goed dobr iyi 정상 양호
  bad: >-
    bad uncertain invalid false error fail fault doubt questionable stale timeout comm notconnected nodata reject cancel
    disconnect offline overrange underrange outofrange burnout
    void schlecht unsicher ungültig falsch fehler störung плох недостоверн ошибк ложь неопредел обрыв 坏 差 不良 异常
    无效 故障 不确定 mauvais défaut malo mala cattiv ruim slecht zła kötü 불량
  # A lab result that only fails its specification is a true one.
  cancelled: >-
    bad invalid error doubt questionable reject cancel void ungültig storn verworfen fehler недостоверн отмен ошибк 无效
    作废 annul anulad supersed retract withdrawn deleted

# Regular expressions, in which spaces and case do not count.
pattern:
  # These four are matched against a text without accents and punctuation.
  quality: >-
    (?:opc|data|is)? (?:quality(?:code|detail|id|flag|status)?|qualitat?|qualite|qualidade|calidad|качество|якість
    |质量戳?|品质|品質|\u1111\u116e\u11b7\u110c\u1175\u11af|jakosc|kvalita|kvalitet|kwaliteit|kalite|laatu|integrity
    |^confidence|qc|^errors?|^fehler|status(?:code)?|^etat|^estado|^stato|^zustand|состояние|статус|状态|sts\d*|flags?
    |valid(?:ity)?|good|gultig(?:keit)?|достоверность|有效性?|questionable|invalid) \d*$
  quality_of_readings: >-
    [qk][uvw]?ali[dt]|valid|gultig|jakosc|качество|достоверн|质量|有效
  unauthorised: >-
    (?:un|not|notyet|tobe|nicht|non) (?:authori|approv|releas|verif|review|validat|confirm|freigegeb|gepruft)
    |^(?:entered|received|registered|logged|open|offen|new)$|pending|prelim|provisional|inprogress|inreview|underreview
    |awaiting|waiting|draft|incomplete|vorlaufig|inarbeit|ausstehend|предварит|待审|未审
  grade: >-
    ^(?:on|off|in|out|outof|within|not)spec|grade|^prime|premium|scrap|rework|moist|(?:too|over|under)(?:wet|dr[yi])
    |^wet$|^dry$|ausschuss|nacharbeit|klasse|сорт|брак|合格
  moisture: >-
    moist|feucht|влаж|влаг|水分|含水|humid|humedad|umidit|umidade|wilgot|vlhk|vocht|fukt|niisk|kosteus|nem\b|water
    |wasser|h2o|(?<![a-z])(?:mc|lod)(?![a-z])
  feed: >-
    inlet|feed|initial|incoming|before|eingang|eintritt|einlauf|вход|начальн|исходн|入口|进料|初始|entr[éa]|intake
    |\bwet\s(?:grain|corn|product|cake)|(?<![a-z])(?:in|ein|vor)\W*$
  # A lab's check of itself, which is no sample of the product.
  control_sample: \bblank\b|\bqc\b|\bcrm\b|calibrat|spiked?\b|reference\smaterial|check\sstandard|blindwert
  # The header of another column's quality codes, other than with a word for them at its end.
  quality_of: (?:quality|status)[\W_]+(.+)|(.+?)[\W_]+(?:q|quality|status)\W?
  product: >-
    \b(?:out(?:let|put|going)?|exit|discharge|final|(?:finished\s|dried\s)?product|dry\sgrain|after(?:\sdry\w+)?
    |content|result|aus(?:gang|tritt|lauf)?|(?:на\s)?выходе?|конечная|sortie|salida)\b|出口|成品
  event_log: audit|alarm|\bevents?\b|eventlog|messages|meldung|ereignis|событи|авари|报警|事件
  # A column of numbers beside a tag's values.
  not_value: min|max|limit|spec|target|soll|grenz|id\b|no\b|num(?:ber)?\b
  # What begins a unit, also one that is misspelt or that the ontology lacks.
  unit_name: >-
    ^(?:deg|grad|град|fahr|far[ae]|cels|centi|kelv|r[ée]aum|rankin|bushel|pound|gallon|lit[er]{2}|tons?\b|tonnen|inch
    |feet|knots|kilo|milli|mega|hecto|pascal|s?cf[mh]|acfm|brix|baum|[bgkpt]p[hmsd]$|counts$|decimal$|[華华]氏)
  # What only a unit has: a divisor or a factor.
  unit_sign: >-
    (?:/|\bper\s)\s?\d*\s?(?:h|hr|hour|s|sec|second|min|minute|d|day|k?g|m[23²³])\b|(?:^|\s)[x×*]\s?10+\b|\b1/10+\b
  # After these, "(in)" is the inlet and no inches.
  no_length: temp|humid|moist|\bair\b|\brh\b
  # A title such as "All temperatures in °F".
  temperature_title: >-
    (?:(?:temp|unit|einheit)\D{0,25}?(?=°|deg|fahr|cels)|temp\w*\W?units?\W{1,3})
    ((?:°|deg\w*\.?)?\s?[CF]|fahrenheit|celsius)\b
  # A title that says when a test began, other than at midnight.
  start_title: (?:start|beginn)\D{0,20}[\d./-]{6,10}\D{1,3}(?!0?0:00|12:00:00\sam)\d\d?:\d\d
  zone_title: >-
    (?:time[\s_]?zone|\btz\b|zeitzone|часовой\sпояс|时区|(?:utc|gmt)[\s_]?offset|time(?:s|stamps)?\s(?:are\sin|are|in)\b)
    [\s:=|]{0,5}([^|]{1,60})
  # Around a date or a time of day.
  am: 上午|午前|오전|\ba\.\s?m\b\.?|\b(?:π\.?μ|öö|ص)\b\.?|(?<=:\d\d)\s?(?:a|sa)$
  pm: 下午|午後|오후|\bp\.\s?m\b\.?|\b(?:μ\.?μ|ös|م)\b\.?|(?<=:\d\d)\s?(?:p|ch)$
  filler: >-
    \(?(?:星期|周)[一二三四五六日天]\)?|\([月火水木金土日]\)|[日号일@]|(?<=\d)(?:st|nd|rd|th)\b|-feira
    |(?<![^\W\d])(?:uhr|года|[грчв]|at|de|um|hrs|klo?|alle|às?)\b\.?

# The languages whose names of months and weekdays are read. Where a name has two meanings, the earlier language's holds.
languages: [en, de, de_AT, fr, es, it, pt, nl, ru, pl, cs, tr, uk, fi, ro, et, hu, id, sv, da, nb, el, bg, sk, sl, lt, lv]

# How a header states the order of a date's parts.
date_patterns:
  ymd: (?:yy|jj|гг)\W(?:mm?|мм)\W(?:dd?|tt|дд)
  dmy: (?:dd?|tt|jj|дд)\W(?:mm?|мм)\W(?:yy|jj|aa|гг)
  mdy: mm?\Wdd?\Wyy

# How a header states the unit of elapsed time. LabVIEW's X_Value is in seconds.
elapsed_units:
  ms: ms|msec|millis|milliseconds?
  s: s|secs?|seconds?|sek(?:unden)?|x_value|secondes|segundos|\bс(?:ек)?\b|(?<!毫)秒
  min: mins?|minut[eo][ns]?|(?<!:)mm:ss|\bмин\b|分
  h: h|hrs?|hours|stunden|heures|horas|hh:mm(?!:)|\bч\b|小时
  d: days|tage

# How a unit states a moisture basis. Water per mass of dry matter is on the dry basis.
bases:
  wet: ['(?:\b|(?<=mc))w\.? ?b\b\.?', 'wet[ _-]?basis', '\bwet\b', '(?<=%) ?b\.?h\b\.?', as is, 湿基]
  dry: ['(?:\b|(?<=mc))d\.? ?w?b\b\.?', 'dry[ _-]?basis', '\bdry (?:weight|wt)', '(?<=%) ?(?:b\.?s|o\.?d|am|dry$)\b\.?',
        '(?:(?<=/kg)|(?<=/g)|(?<=100 g)|(?<=% of)) ?(?:d\.?[ms]\b\.?|t[sm]\b|dry(?: \w+)?)', '\batro\b', 干基]
  dry_matter: ['\b(?:dm|ts|ds)\b', '(?<=%) ?dc\b', 'dry[ _-]?(?:matter|solids)', '\bsolids\b']

# Hours ahead of UTC. An abbreviation without them means several zones.
zones: {wet: 0, west: 1, cet: 1, cest: 2, mez: 1, mesz: 2, eet: 2, eest: 3, msk: 3, sast: 2, wib: 7, sgt: 8, hkt: 8,
        awst: 8, jst: 9, kst: 9, aest: 10, aedt: 11, nzst: 12, nzdt: 13, brt: -3, est: -5, edt: -4, cdt: -5, mst: -7,
        mdt: -6, pst: -8, pdt: -7, akst: -9, akdt: -8, hst: -10, ast: null, bst: null, cst: null, ist: null}
